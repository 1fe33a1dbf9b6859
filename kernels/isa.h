// The instruction sets that kernels are built for, and the choice among them.

#ifndef RAGTIME_KERNELS_ISA_H_
#define RAGTIME_KERNELS_ISA_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace ragtime::kernels {

enum class Isa { kBaseline, kAvx2, kAvx512, kNeon };

// Returns "baseline", "avx2", "avx512" or "neon".
std::string_view IsaName(Isa isa);

// Returns the instruction sets that this build holds and this CPU runs, slowest first. There is
// always at least one.
std::vector<Isa> HostIsas();

// Returns the size of L2 that one core can count on. No result's bits may depend on it.
int64_t L2CacheBytes();

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_ISA_H_

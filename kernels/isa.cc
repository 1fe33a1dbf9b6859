#include "kernels/isa.h"

#include <unistd.h>

#include <algorithm>

#include "kernels/table.h"

namespace ragtime::kernels {

std::string_view IsaName(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(isa)];
}

// Not every system reports a size, and a larger cache is shared among cores.
int64_t L2CacheBytes() {
  return std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
}

#if defined(__aarch64__)

std::vector<Isa> HostIsas() { return {Isa::kNeon}; }

const Table& TableFor(Isa /*isa*/) { return neon::kTable; }

#else

// Halide's targets stand for whole processors (Haswell, Skylake-SP), so LLVM may use BMI too.
// The builtin also checks that the operating system saves the wider registers.
std::vector<Isa> HostIsas() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  std::vector<Isa> isas = {Isa::kBaseline};
  if (avx2) isas.push_back(Isa::kAvx2);
  if (avx512) isas.push_back(Isa::kAvx512);
  return isas;
}

const Table& TableFor(Isa isa) {
  if (isa == Isa::kAvx512) return avx512::kTable;
  return isa == Isa::kAvx2 ? avx2::kTable : baseline::kTable;
}

#endif

}  // namespace ragtime::kernels

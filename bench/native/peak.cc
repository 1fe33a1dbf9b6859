#include "bench/native/peak.h"

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

namespace ragtime::bench {
namespace {

constexpr int kChains = 12;  // Enough independent sums to fill the pipelines.
constexpr int64_t kRounds = 400'000'000;

// Returns the operations done. The empty assembly keeps each value opaque, and in a register.
template <int kLanes>
[[gnu::always_inline]] inline double Spin() {
  typedef float Vector __attribute__((vector_size(4 * kLanes)));  // NOLINT(modernize-use-using)
  Vector factor = {};
  Vector sums[kChains] = {};
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll kChains
    for (Vector& sum : sums) {
      sum += factor * factor;
#if defined(__aarch64__)
      asm volatile("" : "+w"(sum), "+w"(factor));
#elif !defined(__clang__)
      asm volatile("" : "+v"(sum), "+v"(factor));
#endif
    }
  }
  return 2.0 * kLanes * kChains * kRounds;
}

double SpinNarrow() { return Spin<4>(); }
#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] double SpinAvx2() { return Spin<8>(); }
[[gnu::target("avx512f")]] double SpinAvx512() { return Spin<16>(); }
#endif

}  // namespace

double MeasurePeak([[maybe_unused]] kernels::Isa isa, int threads) {
  double (*spin)() = SpinNarrow;
#if defined(__x86_64__)
  if (isa == kernels::Isa::kAvx2) spin = SpinAvx2;
  if (isa == kernels::Isa::kAvx512) spin = SpinAvx512;
#endif
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> others;
  while (std::ssize(others) < threads - 1) others.emplace_back(spin);
  const double operations = spin() * threads;
  others.clear();
  return operations /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace ragtime::bench

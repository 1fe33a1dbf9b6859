// Seeded random test data.

#ifndef RAGTIME_TESTS_RANDOM_H_
#define RAGTIME_TESTS_RANDOM_H_

#include <cstdint>
#include <random>

#include "tests/guarded.h"

namespace ragtime {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  // Both bounds are included.
  int64_t Int(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(engine_);
  }
  bool Coin() { return Int(0, 1) == 1; }

  Guarded<float> Floats(int64_t count, float bound = 1) {
    Guarded<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution(-bound, bound)(engine_);
    return values;
  }

 private:
  std::mt19937 engine_;
};

}  // namespace ragtime

#endif  // RAGTIME_TESTS_RANDOM_H_

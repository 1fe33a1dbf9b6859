#include "tests/guarded.h"

#include "kernels/f32/normalize.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

// The other tests would pass with no guards at all.
TEST(GuardedDeathTest, CatchesAKernelThatGoesOneElementTooFar) {
  const auto overrun = [](int64_t shift) {
    for (int i = 0; i < 20; ++i) {
      Guarded<float> input(70), output(70);
      Softmax(HostIsas().back(), input.data() + shift, output.data(), 1, 70);
    }
  };
  overrun(0);
  EXPECT_DEATH(overrun(1), "");
  EXPECT_DEATH(overrun(-1), "");
}

}  // namespace
}  // namespace ragtime::kernels

#include "kernels/elementwise.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Unary(Isa isa, UnaryFunction function, const float* input, float* output, int64_t count) {
  const auto apply = [&](const float* from, float* to, int64_t n) {
    TableFor(isa).unary(static_cast<int>(function), View(from, {{n}, {1}}), View(to, {{n}, {1}}));
  };
  const int width = TilingFor(isa).panel;
  const int64_t tail = count % width;
  const int64_t body = count - tail;
  if (body > 0) apply(input, output, body);
  if (tail > 0) {
    float whole[kMaxPanel] = {};
    std::copy_n(input + body, tail, whole);
    apply(whole, whole, width);
    std::copy_n(whole, tail, output + body);
  }
}

void Binary(Isa isa, BinaryFunction function, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, float* output, int64_t count) {
  if (count == 0) return;
  TableFor(isa).binary(static_cast<int>(function), View(a, {{count, a_stride}}),
                       View(b, {{count, b_stride}}), View(output, {{count}}));
}

}  // namespace ragtime::kernels

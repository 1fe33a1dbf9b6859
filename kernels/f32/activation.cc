#include "kernels/f32/activation.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Activate(Isa isa, const Activation& activation, Matrix<const float> input,
              Matrix<float> output) {
  const bool dense = input.row_stride == input.columns && output.row_stride == output.columns;
  if (dense && activation.slopes == nullptr) {
    input = {input.data, 1, input.rows * input.columns};
    output = {output.data, 1, input.columns};
  }
  const auto apply = [&](const float* slopes, const float* from, float* to, int64_t rows,
                         int64_t columns) {
    TableFor(isa).unary(static_cast<int>(activation.function), activation.alpha, activation.beta,
                        View(slopes, {{columns}}),
                        View(from, {{columns}, {rows, input.row_stride}}),
                        View(to, {{columns}, {rows, output.row_stride}}));
  };
  const int width = TilingFor(isa).column_step();
  const int64_t tail = input.columns % width;
  const int64_t body = input.columns - tail;
  if (body > 0) apply(activation.slopes, input.data, output.data, input.rows, body);
  if (tail == 0) return;

  float slopes[kCacheLineFloats] = {};
  if (activation.slopes != nullptr) std::copy_n(activation.slopes + body, tail, slopes);
  for (int64_t row = 0; row < input.rows; ++row) {
    float whole[kCacheLineFloats] = {};
    std::copy_n(&input(row, body), tail, whole);
    apply(slopes, whole, whole, 1, width);
    std::copy_n(whole, tail, &output(row, body));
  }
}

}  // namespace ragtime::kernels

#include "kernels/f32/normalize.h"

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Softmax(Isa isa, const float* input, float* output, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  // A block of this size is still in the cache for the second pass.
  constexpr int64_t kBlockFloats = 2 << 10;
  const int64_t block = CeilDiv(kBlockFloats, columns);
  for (int64_t row = 0; row < rows; row += block) {
    const Axis axes[] = {{columns}, {std::min(block, rows - row), columns}};
    View results(output + row * columns, axes);
    TableFor(isa).softmax(View(input + row * columns, axes), results, results);
  }
}

void LayerNorm(Isa isa, const float* input, const float* scale, const float* bias, float epsilon,
               float* output, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const Axis axes[] = {{columns}, {rows, columns}};
  TableFor(isa).layer_norm(View(input, axes), View(scale, {{columns}}), View(bias, {{columns}}),
                           epsilon, View(output, axes));
}

void RmsNorm(Isa isa, const float* input, const float* scale, float epsilon, float* output,
             int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const Axis axes[] = {{columns}, {rows, columns}};
  TableFor(isa).rms_norm(View(input, axes), View(scale, {{columns}}), epsilon, View(output, axes));
}

}  // namespace ragtime::kernels

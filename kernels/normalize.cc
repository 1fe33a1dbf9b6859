#include "kernels/normalize.h"

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Softmax(Isa isa, const float* input, float* output, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const Axis axes[] = {{columns}, {rows, columns}};
  TableFor(isa).softmax(View(input, axes), View(output, axes));
}

void LayerNorm(Isa isa, const float* input, const float* scale, const float* bias, float epsilon,
               float* output, int64_t rows, int64_t columns) {
  if (rows == 0 || columns == 0) return;
  const Axis axes[] = {{columns}, {rows, columns}};
  TableFor(isa).layer_norm(View(input, axes), View(scale, {{columns}}), View(bias, {{columns}}),
                           epsilon, View(output, axes));
}

}  // namespace ragtime::kernels

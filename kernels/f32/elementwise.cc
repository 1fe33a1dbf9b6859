#include "kernels/f32/elementwise.h"

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Binary(Isa isa, BinaryFunction function, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, float* output, int64_t count) {
  if (count == 0) return;
  TableFor(isa).binary(static_cast<int>(function), View(a, {{count, a_stride}}),
                       View(b, {{count, b_stride}}), View(output, {{count}}));
}

}  // namespace ragtime::kernels

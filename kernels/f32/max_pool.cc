#include "kernels/f32/max_pool.h"

#include <cstdlib>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {

bool MaxPool::Fits(Isa isa, const Windows& windows, int64_t channels) {
  const WindowAxis& z = windows.z;
  return z.input == 1 && z.output == 1 && z.At(0, 0) == 0 &&
         channels >= TilingFor(isa).column_step();
}

void MaxPool::Run(int64_t begin, int64_t end) const {
  const auto& [z, y, x] = windows;
  const int64_t line_size = x.input * channels;
  while (begin < end) {
    const auto [lines, first] = std::div(begin, x.output);
    const auto [image, line] = std::div(lines, y.output);
    const Stretch xs(x, first, std::min(x.output, first + end - begin));
    const WindowAxis::Taps ys = y.Inside(line);
    const int64_t from = ys.count() > 0 && xs.taps.count() > 0
                             ? (image * y.input + y.At(line, ys.first)) * line_size +
                                   x.At(first, xs.taps.first) * channels
                             : 0;
    TableFor(isa).max_pool(View(input + from, {{channels},
                                               {xs.taps.count(), x.dilation * channels},
                                               {ys.count(), y.dilation * line_size},
                                               {xs.count, x.stride * channels}}),
                           View(output + begin * channels, {{channels}, {xs.count, channels}}));
    begin += xs.count;
  }
}

}  // namespace ragtime::kernels

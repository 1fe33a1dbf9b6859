#ifndef RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/framework/op_context.h"
#include "kernels/f32/activation.h"
#include "kernels/matrix.h"
#include "kernels/window.h"

namespace ragtime::ops {

// The output pixels of items whose outputs, and residuals, lie back to back: one matrix, with a row
// for each pixel.
struct Pixels {
  struct Part {
    OpContext* context;
    Tensor x;
    kernels::Windows windows;
    int64_t begin, end;  // Its rows.
    int64_t lines_end;   // The lines of all its images, and of the parts before it.
  };

  // Lines of one image of the output.
  struct Band {
    const Part& part;
    int64_t input_pixel;   // Where the image starts in part.x,
    int64_t output_pixel;  // and among the rows.
    int64_t begin, end;
  };

  void Add(OpContext& context, const kernels::Windows& windows, int64_t count);
  int64_t rows() const { return parts.empty() ? 0 : parts.back().end; }
  int64_t lines() const { return parts.back().lines_end; }

  // Cuts rows, or lines, where they pass from one part, or image, to the next.
  void ForEachPart(int64_t begin, int64_t end,
                   absl::FunctionRef<void(const Part&, int64_t begin, int64_t end)> visit) const;
  void ForEachBand(int64_t begin, int64_t end, absl::FunctionRef<void(const Band&)> visit) const;

  // Repeats each channel of the inputs, at its own item's expense.
  absl::Status RepeatChannels(int64_t times);

  // Fills `patches` with the windows of the rows from `begin` on, all in `part`, over one of the
  // input's `groups` of channels. `padding` is such a group.
  static void Gather(const Part& part, int64_t begin, int64_t group, int64_t groups,
                     const void* padding, kernels::Matrix<std::byte> patches);

  std::vector<Part> parts;
  DType dtype = DType::kUndefined;
  void* output = nullptr;
  const float* residual = nullptr;
  kernels::Activation activation = {};
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_

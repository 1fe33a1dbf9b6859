#ifndef RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/framework/op_context.h"
#include "engine/operators/matmul/epilogue.h"
#include "kernels/f32/activation.h"
#include "kernels/matrix.h"
#include "kernels/window.h"

namespace ragtime::ops {

// The output pixels of several items, as one matrix with a row for each pixel. The items' outputs
// lie back to back in memory, and so do their residuals.
struct Pixels {
  // One item's share of the matrix.
  struct Part {
    OpContext* context;
    Tensor x;
    kernels::Windows windows;
    int64_t begin, end;  // The item has these rows.
    int64_t lines_end;   // The number of output lines in its images and in all earlier parts.
  };

  // Some consecutive lines of one output image.
  struct Band {
    const Part& part;
    int64_t input_pixel;   // The image's first pixel in part.x.
    int64_t output_pixel;  // The image's first row in the matrix.
    int64_t begin, end;
  };

  // Appends an item that has `count` rows.
  void Add(OpContext& context, const kernels::Windows& windows, int64_t count);
  int64_t rows() const { return parts.empty() ? 0 : parts.back().end; }
  int64_t lines() const { return parts.back().lines_end; }

  // ForEachPart cuts a range of rows wherever a part ends. ForEachBand cuts a range of lines
  // wherever an image ends.
  void ForEachPart(int64_t begin, int64_t end,
                   absl::FunctionRef<void(const Part&, int64_t begin, int64_t end)> visit) const;
  void ForEachBand(int64_t begin, int64_t end, absl::FunctionRef<void(const Band&)> visit) const;

  // Repeats each channel of the inputs, for a depthwise convolution with a channel multiplier. Each
  // copy is charged to its own item's memory budget.
  absl::Status RepeatChannels(int64_t times);

  // Fills `patches` with the windows of the rows from `begin` on, which must all be in `part`. It
  // takes one of the input's `groups` of channels. `padding` holds that group's values for a pixel
  // in the padding.
  static void Gather(const Part& part, int64_t begin, int64_t group, int64_t groups,
                     const void* padding, kernels::Matrix<std::byte> patches);

  std::vector<Part> parts;
  DType dtype = DType::kUndefined;
  void* output = nullptr;
  const float* residual = nullptr;
  kernels::Activation activation = {};
};

// The shape of one item's result before the residual is added, and the windows that produce it.
struct ItemGeometry {
  // Describes x times a matrix of `columns` columns, as one line with a pixel for each row of x.
  static ItemGeometry OfMatMul(const Tensor& x, int64_t columns);

  Shape sums;
  kernels::Windows windows;
};

// Has `compute` fill the items' outputs, in order. Items that are adjacent in memory share a call.
// `geometry_of` describes an item, given its input.
absl::Status ForEachPixels(absl::Span<OpContext> items, const Epilogue& epilogue,
                           absl::FunctionRef<ItemGeometry(const Tensor& x)> geometry_of,
                           absl::FunctionRef<absl::Status(Pixels&)> compute);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_PIXELS_H_

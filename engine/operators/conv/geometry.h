// The attributes that place the windows of convolutions and pools, and the sizes that they lead to.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_GEOMETRY_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_GEOMETRY_H_

#include "engine/framework/define.h"
#include "kernels/window.h"

namespace ragtime::ops {

// Inputs and outputs are NHWC here. A kernel's shape has only the spatial axes.
class Geometry {
 public:
  enum Kind { kConv, kPool, kConvTranspose };

  Geometry(NodeReader& node, Kind kind);

  // The attribute kernel_shape, which is empty if it is absent.
  const Shape& kernel() const { return kernel_; }
  int64_t first_stride() const { return strides_.empty() ? 1 : strides_[0]; }

  // The shape of the output, with the channels of the input.
  absl::StatusOr<Dims> OutputShape(DimSpan input, DimSpan kernel) const;

  // Returns the windows, for shapes that OutputShape accepted. A transposed convolution has the
  // windows of the convolution that leads from its output to its input.
  kernels::Windows Resolve(Ints input, Ints kernel) const;

 private:
  enum Padding { kExplicit, kSameUpper, kSameLower };

  // Returns one axis with only the fields that the attributes give.
  kernels::WindowAxis Declared(size_t axis, size_t rank, int64_t kernel) const;
  // Slide fills in the other fields for a convolution or a pool, and Spread for a transposed
  // convolution.
  kernels::WindowAxis Slide(kernels::WindowAxis window, int64_t input) const;
  kernels::WindowAxis Spread(kernels::WindowAxis window, size_t axis, int64_t input) const;

  const Kind kind_;
  Padding padding_ = kExplicit;
  bool ceil_ = false;
  int64_t streamed_axis_ = -1;
  Shape kernel_, strides_, dilations_, pads_, output_padding_, output_shape_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_GEOMETRY_H_

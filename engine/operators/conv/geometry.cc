#include "engine/operators/conv/geometry.h"

#include <algorithm>

#include "engine/operators/streaming/step_windows.h"

namespace ragtime::ops {
namespace {

using kernels::WindowAxis;

int64_t Extent(const WindowAxis& window) { return (window.kernel - 1) * window.dilation + 1; }

int64_t FloorDiv(int64_t a, int64_t b) { return (a - (a < 0 ? b - 1 : 0)) / b; }

}  // namespace

Geometry::Geometry(NodeReader& node, Kind kind) : kind_(kind) {
  // The bound keeps every sum and product here within 64 bits.
  const auto read = [&](std::string_view name, int64_t least) {
    Shape values = node.Find<Shape>(name).value_or(Shape());
    if (std::ranges::any_of(values, [&](int64_t v) { return v < least || v > kMaxElements / 2; })) {
      node.Fail(Invalid("{} is {}, but each must be from {} to {}", name, ToString(values), least,
                        kMaxElements / 2));
    }
    return values;
  };
  kernel_ = read("kernel_shape", 1);
  strides_ = read("strides", 1);
  dilations_ = read("dilations", 1);
  pads_ = read("pads", 0);
  if (node.internal()) streamed_axis_ = node.Int(kStreamedAxis, -1);
  if (kind == kPool) ceil_ = node.Flag("ceil_mode");
  if (kind == kPool && kernel_.empty()) node.Fail(Invalid("it has no kernel_shape"));
  if (kind == kConvTranspose) {
    output_padding_ = read("output_padding", 0);
    output_shape_ = read("output_shape", 1);
  }

  const std::string padding = node.Find<std::string>("auto_pad").value_or("");
  if (padding.empty() || padding == "NOTSET") return;
  pads_.clear();
  if (padding == "SAME_UPPER" || padding == "SAME_LOWER") {
    padding_ = padding == "SAME_UPPER" ? kSameUpper : kSameLower;
  } else if (padding != "VALID") {
    node.Fail(Invalid("auto_pad {:?} is not NOTSET, SAME_UPPER, SAME_LOWER or VALID", padding));
  }
}

absl::StatusOr<Dims> Geometry::OutputShape(DimSpan input, DimSpan kernel) const {
  const size_t rank = kernel.size();
  if (rank < 1 || rank > 3) return Unsupported("its kernel has {} axes, and not 1, 2 or 3", rank);
  if (input.size() != rank + 2) {
    return Invalid("its input has {} axes, but a kernel of {} takes {}", input.size(),
                   ToString(kernel), rank + 2);
  }
  const auto fits = [](const Shape& list, size_t size) {
    return list.empty() || list.size() == size;
  };
  if (!fits(strides_, rank) || !fits(dilations_, rank) || !fits(pads_, 2 * rank) ||
      !fits(output_padding_, rank) ||
      !(fits(output_shape_, rank) || fits(output_shape_, rank + 2)) ||
      !(kernel_.empty() || MayEqual(Dims(kernel_.begin(), kernel_.end()), kernel))) {
    return Invalid("its attributes do not fit a kernel of {}", ToString(kernel));
  }

  Dims shape(input.begin(), input.end());
  for (size_t axis = 0; axis < rank; ++axis) {
    Dim& size = shape[1 + axis];
    if (kernel[axis] == 0) return Invalid("its kernel, {}, is empty", ToString(kernel));
    if (size == 0 && std::cmp_equal(axis, streamed_axis_)) continue;
    const WindowAxis declared = Declared(axis, rank, kernel[axis].number());
    if (!size.is_number() || !kernel[axis].is_number()) {
      const bool covers =
          padding_ != kExplicit || declared.pad_begin + declared.pad_end + 1 == Extent(declared);
      const bool keeps =
          kind_ != kConvTranspose && kernel[axis].is_number() && declared.stride == 1 && covers;
      if (!keeps) size = Dim::Unknown(size.sources() | kernel[axis].sources());
      continue;
    }
    // A shape that is inferred ahead of a run may be larger than any tensor can be.
    RAGTIME_RETURN_IF_ERROR(CheckShape({size.number()}));
    const int64_t result = kind_ == kConvTranspose ? Spread(declared, axis, size.number()).input
                                                   : Slide(declared, size.number()).output;
    if (kind_ == kConvTranspose && (result < 1 || size == 0)) {
      return Invalid("an input of {} along axis {} leaves no output", size.number(), axis + 2);
    }
    if (result < 1 && padding_ == kExplicit) {
      return Invalid(
          "an input of {} along axis {} is too short for a kernel that spans {}, with pads of {} "
          "and {}",
          size.number(), axis + 2, Extent(declared), declared.pad_begin, declared.pad_end);
    }
    size = result;
  }
  return shape;
}

kernels::Windows Geometry::Resolve(Ints input, Ints kernel) const {
  kernels::Windows windows;
  WindowAxis* const axes[] = {&windows.z, &windows.y, &windows.x};
  const size_t rank = kernel.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const WindowAxis declared = Declared(axis, rank, kernel[axis]);
    *axes[3 - rank + axis] = kind_ == kConvTranspose ? Spread(declared, axis, input[1 + axis])
                                                     : Slide(declared, input[1 + axis]);
  }
  return windows;
}

WindowAxis Geometry::Declared(size_t axis, size_t rank, int64_t kernel) const {
  const auto at = [](const Shape& list, size_t i, int64_t fallback) {
    return list.empty() ? fallback : list[i];
  };
  // Only a transposed convolution has an output_shape, which is its windows' input.
  return {.input = at(output_shape_, output_shape_.size() - rank + axis, 0),
          .kernel = kernel,
          .stride = at(strides_, axis, 1),
          .dilation = at(dilations_, axis, 1),
          .pad_begin = at(pads_, axis, 0),
          .pad_end = at(pads_, rank + axis, 0)};
}

WindowAxis Geometry::Slide(WindowAxis window, int64_t input) const {
  window.input = input;
  if (padding_ != kExplicit) {
    window.output = (input + window.stride - 1) / window.stride;
    const int64_t pads =
        std::max<int64_t>((window.output - 1) * window.stride + Extent(window) - input, 0);
    window.pad_begin = padding_ == kSameUpper ? pads / 2 : pads - pads / 2;
    window.pad_end = pads - window.pad_begin;
    return window;
  }
  const int64_t room = input + window.pad_begin + window.pad_end - Extent(window);
  window.output = FloorDiv(room + (ceil_ ? window.stride - 1 : 0), window.stride) + 1;
  // Only opset 22 says that no window may start in the padding at the end, but runtimes agree.
  if (ceil_ && window.At(window.output - 1, 0) >= input) --window.output;
  return window;
}

WindowAxis Geometry::Spread(WindowAxis window, size_t axis, int64_t input) const {
  window.output = input;
  const int64_t full = (input - 1) * window.stride + Extent(window) +
                       (output_padding_.empty() ? 0 : output_padding_[axis]);
  if (output_shape_.empty()) {
    window.input =
        padding_ == kExplicit ? full - window.pad_begin - window.pad_end : input * window.stride;
    if (padding_ == kExplicit) return window;
  }
  const int64_t pads = std::max<int64_t>(full - window.input, 0);
  window.pad_begin = padding_ == kSameUpper ? pads / 2 : pads - pads / 2;
  return window;
}

}  // namespace ragtime::ops

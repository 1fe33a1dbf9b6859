// Describes an array to a generated function, as a halide_buffer_t, at the cost of a few stores.

#ifndef RAGTIME_KERNELS_VIEW_H_
#define RAGTIME_KERNELS_VIEW_H_

#include <cstdint>

#include "HalideRuntime.h"

namespace ragtime::kernels {

struct Axis {
  int64_t extent;
  int64_t stride = 1;
};

// Axes are listed innermost first. A View is meant to be a temporary in the call itself:
//   table.gemv(View(input, {{depth}, {rows, depth}}), ...);
template <int kRank>
class View {
 public:
  View(std::nullptr_t, const Axis (&axes)[kRank])
      : View(static_cast<const float*>(nullptr), axes) {}
  template <typename T>
  View(const T* data, const Axis (&axes)[kRank]) {
    for (int i = 0; i < kRank; ++i) {
      dims_[i] = {0, static_cast<int32_t>(axes[i].extent), static_cast<int32_t>(axes[i].stride)};
    }
    At(data);
    buffer_.type = halide_type_of<T>();
    buffer_.dimensions = kRank;
    buffer_.dim = dims_;
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  // Points the view at other data of the same shape, which is cheaper than making a new view.
  View& At(const void* data) {
    buffer_.host = static_cast<uint8_t*>(const_cast<void*>(data));
    return *this;
  }

  operator halide_buffer_t*() { return &buffer_; }  // NOLINT(google-explicit-constructor)

 private:
  halide_dimension_t dims_[kRank];
  halide_buffer_t buffer_ = {};
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_VIEW_H_

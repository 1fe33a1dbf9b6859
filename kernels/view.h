// Describes floats in memory to a generated function, at the cost of a few stores.

#ifndef KERNELS_VIEW_H_
#define KERNELS_VIEW_H_

#include <cstdint>

#include "HalideRuntime.h"

namespace ragtime::kernels {

struct Axis {
  int64_t extent;
  int64_t stride = 1;
};

// Axes are listed innermost first. Meant as a temporary in the call itself:
//   table.thin_product(View(input, {{depth}, {rows, depth}}), ...);
template <int kRank>
class View {
 public:
  View(const float* data, const Axis (&axes)[kRank]) {
    for (int i = 0; i < kRank; ++i) {
      dims_[i] = {0, static_cast<int32_t>(axes[i].extent), static_cast<int32_t>(axes[i].stride)};
    }
    At(data);
    buffer_.type = halide_type_of<float>();
    buffer_.dimensions = kRank;
    buffer_.dim = dims_;
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  // The same axes somewhere else, which is cheaper than a new view.
  View& At(const float* data) {
    buffer_.host = reinterpret_cast<uint8_t*>(const_cast<float*>(data));
    return *this;
  }

  operator halide_buffer_t*() { return &buffer_; }  // NOLINT(google-explicit-constructor)

 private:
  halide_dimension_t dims_[kRank];
  halide_buffer_t buffer_ = {};
};

}  // namespace ragtime::kernels

#endif  // KERNELS_VIEW_H_

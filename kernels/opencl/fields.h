// What the generators and the code that calls them must agree on.
//
// One launch serves a whole minibatch, because a table tells the kernel about its items: a row of
// 32-bit fields for each. Outputs lie back to back, and a thread finds its item by bisection.

#ifndef RAGTIME_KERNELS_OPENCL_FIELDS_H_
#define RAGTIME_KERNELS_OPENCL_FIELDS_H_

namespace ragtime::opencl {

// The first field of any table: the item's first pixel, or element, in the output.
inline constexpr int kFirst = 0;

// For convolutions and pools.
enum WindowField {
  kInputOffset = kFirst + 1,
  kResidualOffset,
  kHeight,
  kOutputHeight,
  kPadTop,
  kPaddedBottom,  // Where the padding below ends.
  kWidth,
  kOutputWidth,
  kPadLeft,
  kPaddedRight,
  kWindowFields
};

// For elementwise kernels: these, and then an AxisField for each axis, innermost first.
enum MapField { kOffsetOfA = kFirst + 1, kOffsetOfB, kMapFields };
enum AxisField { kSize, kStrideOfA, kStrideOfB, kAxisFields };

enum class Pooling { kMax, kMean, kMeanWithPadding };

// A thread of a product keeps this many sums in registers. Each row of packed weights is filled up
// to a multiple of the columns.
inline constexpr int kProductRows = 4;
inline constexpr int kProductColumns = 8;

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_FIELDS_H_

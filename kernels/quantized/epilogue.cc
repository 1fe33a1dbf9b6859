#include "kernels/quantized/epilogue.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Finish::ToIntegers(Matrix<const int32_t> sums, Matrix<int32_t> output) const {
  for (int64_t row = 0; row < sums.rows; ++row) {
    for (int64_t column = 0; column < sums.columns; ++column) {
      output(row, column) = static_cast<int32_t>(int64_t{sums(row, column)} + offsets[column]);
    }
  }
}

void Finish::ToFloats(Matrix<const int32_t> sums, float common, const float* residual,
                      const Activation& activation, Matrix<float> output) const {
  const Axis columns[] = {{sums.columns}};
  const Axis outputs[] = {{sums.columns}, {sums.rows, output.row_stride}};
  const auto [low, high] = activation.Bounds();
  TableFor(isa).sums_to_floats(
      View(sums.data, {{sums.columns}, {sums.rows, sums.row_stride}}), static_cast<int>(kind),
      View(offsets, columns), View(scales, columns), View(biases, columns), low, high, common,
      residual != nullptr, View(residual != nullptr ? residual : output.data, outputs),
      View(output.data, outputs));
  if (!activation.only_bounds()) Activate(isa, activation, output);
}

void Finish::ToBytes(Matrix<const int32_t> sums, std::pair<float, float> bounds, ZeroPoint code,
                     Matrix<uint8_t> output) const {
  const Axis columns[] = {{sums.columns}};
  const WordScaling scaling = ScalingTo(output, bounds, code);
  TableFor(isa).sums_to_bytes(View(sums.data, {{sums.columns}, {sums.rows, sums.row_stride}}),
                              View(offsets, columns), View(scales, columns), View(biases, columns),
                              scaling.low, scaling.high, code.zero,
                              View(output.data, {{sums.columns}, {sums.rows, output.row_stride}}));
}

WordScaling Finish::ScalingTo(Matrix<float> output, const float* row_scales, const float* residual,
                              const Activation& activation) const {
  const auto [low, high] = activation.Bounds();
  return {offsets, scales, biases, low, high, output.row_stride, output.data, row_scales, residual};
}

WordScaling Finish::ScalingTo(Matrix<uint8_t> output, std::pair<float, float> bounds,
                              ZeroPoint code) const {
  const auto least = static_cast<float>(code.middle() - 128 - code.zero);
  return {.offsets = offsets,
          .scales = scales,
          .biases = biases,
          .low = std::clamp(bounds.first, least, least + 255),
          .high = std::clamp(bounds.second, least, least + 255),
          .stride = output.row_stride,
          .bytes = output.data,
          .zero = code.zero};
}

}  // namespace ragtime::kernels

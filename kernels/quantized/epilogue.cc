#include "kernels/quantized/epilogue.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {

void Epilogue::ToInt32(Matrix<const int32_t> sums, Matrix<int32_t> output) const {
  for (int64_t row = 0; row < sums.rows; ++row) {
    for (int64_t column = 0; column < sums.columns; ++column) {
      output(row, column) = static_cast<int32_t>(int64_t{sums(row, column)} + offsets[column]);
    }
  }
}

void Epilogue::ToFloats(Matrix<const int32_t> sums, float row_scale, const float* residual,
                        const Activation& activation, Matrix<float> output) const {
  const Axis columns[] = {{sums.columns}};
  const Axis outputs[] = {{sums.columns}, {sums.rows, output.row_stride}};
  const auto [low, high] = activation.Bounds();
  TableFor(isa).sums_to_floats(
      View(sums.data, {{sums.columns}, {sums.rows, sums.row_stride}}), static_cast<int>(kind),
      View(offsets, columns), View(scales, columns), View(biases, columns), low, high, row_scale,
      residual != nullptr, View(residual != nullptr ? residual : output.data, outputs),
      View(output.data, outputs));
  if (!activation.only_bounds()) Activate(isa, activation, output);
}

void Epilogue::ToInt8(Matrix<const int32_t> sums, std::pair<float, float> bounds,
                      ZeroPoint zero_point, Matrix<uint8_t> output) const {
  const Axis columns[] = {{sums.columns}};
  const TileEpilogue epilogue = ForTile(output, bounds, zero_point);
  TableFor(isa).sums_to_bytes(View(sums.data, {{sums.columns}, {sums.rows, sums.row_stride}}),
                              View(offsets, columns), View(scales, columns), View(biases, columns),
                              epilogue.low, epilogue.high, zero_point.value,
                              View(output.data, {{sums.columns}, {sums.rows, output.row_stride}}));
}

TileEpilogue Epilogue::ForTile(Matrix<float> output, const float* row_scales, const float* residual,
                               const Activation& activation) const {
  const auto [low, high] = activation.Bounds();
  return {offsets, scales, biases, low, high, output.row_stride, output.data, row_scales, residual};
}

TileEpilogue Epilogue::ForTile(Matrix<uint8_t> output, std::pair<float, float> bounds,
                               ZeroPoint zero_point) const {
  const auto least = static_cast<float>(zero_point.middle() - 128 - zero_point.value);
  return {.offsets = offsets,
          .scales = scales,
          .biases = biases,
          .low = std::clamp(bounds.first, least, least + 255),
          .high = std::clamp(bounds.second, least, least + 255),
          .stride = output.row_stride,
          .bytes = output.data,
          .zero = zero_point.value};
}

}  // namespace ragtime::kernels

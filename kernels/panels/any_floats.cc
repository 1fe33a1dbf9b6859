#include "kernels/panels/any_floats.h"

#include <algorithm>

#include "kernels/panels/gemm.h"

namespace ragtime::kernels {
namespace {

PanelGemm AsPanelGemm(FloatFormat format, const Gemm& gemm) {
  const auto [isa, depth, columns, data] = gemm.weights;
  const FloatLayout layout = {isa, format, depth, columns};
  return {.isa = isa,
          .input = gemm.input,
          .rows = gemm.rows,
          .layout = {depth, columns, format},
          .panels = reinterpret_cast<const std::byte*>(data + layout.panels_start()),
          .bias = data,
          .residual = gemm.residual,
          .activation = gemm.activation,
          .output = gemm.output,
          .input_gap = gemm.input_gap,
          .output_gap = gemm.output_gap};
}

}  // namespace

int64_t FloatLayout::size() const {
  if (format == FloatFormat::kFp32) return PackedSize(isa, depth, columns);
  return panels_start() + PanelWeights{depth, columns, format}.bytes() / 4;
}

int64_t FloatLayout::panels() const {
  return CeilDiv(columns, format == FloatFormat::kFp32 ? TilingFor(isa).panel : kPanelColumns);
}

void FloatLayout::Pack(Matrix<const float> rows, int64_t first, const float* bias,
                       float* storage) const {
  if (format == FloatFormat::kFp32) return PackBlock(isa, depth, rows, first, 0, bias, storage);
  if (bias != nullptr && first == 0) std::copy_n(bias, columns, storage);
  PackHalves({depth, columns, format}, rows, first, 0,
             reinterpret_cast<std::byte*>(storage + panels_start()));
}

void FloatLayout::PackFilters(const float* filters, int64_t taps, const float* bias,
                              float* storage) const {
  const int64_t channels = depth / taps;
  for (int64_t tap = 0; tap < taps; ++tap)
    Pack({filters + tap, channels, columns, taps, depth}, tap * channels, bias, storage);
}

int64_t FloatGemm::tiles() const {
  return format == FloatFormat::kFp32 ? gemm.tiles() : AsPanelGemm(format, gemm).tasks();
}

void FloatGemm::Run(int64_t begin, int64_t end) const {
  if (format == FloatFormat::kFp32) return gemm.Run(begin, end);
  AsPanelGemm(format, gemm).Run(begin, end, /*scratch=*/nullptr);
}

}  // namespace ragtime::kernels

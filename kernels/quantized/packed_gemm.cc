#include "kernels/quantized/packed_gemm.h"

#include <algorithm>

namespace ragtime::kernels {
namespace {

WordBlock BlockAt(const PackedGemm& product, const WordRows& rows, const uint32_t* packed,
                  int64_t column) {
  const uint32_t* panel = packed + column / product.tile->panel * product.panel_size();
  const int64_t left = product.columns - column;
  return {rows,          panel, product.terms,
          product.words, left,  left > product.tile->panel ? panel + product.panel_size() : packed};
}

}  // namespace

int64_t PackedGemm::BlockRows(int64_t rows) const {
  constexpr int64_t kBlockWords = 40 << 10;
  constexpr int64_t kWholeTiles = 24;  // For most tiles' heights.
  constexpr int64_t kMostRows = 96;    // Their sums stay in L1.
  const int64_t most = std::clamp(kBlockWords / (row_size() + 1) / kWholeTiles * kWholeTiles,
                                  kWholeTiles, kMostRows);
  return RoundUp(CeilDiv(rows, CeilDiv(rows, most)), kWholeTiles / 2);
}

Matrix<const int32_t> PackedGemm::Multiply(const WordRows& rows, const uint32_t* packed,
                                           int64_t first, int32_t* sums) const {
  for (int64_t column = 0; column < Width(first); column += tile->panel) {
    WordBlock block = BlockAt(*this, rows, packed, first + column);
    block.sums = sums + column;
    tile->multiply(block);
  }
  return {sums, rows.count, Width(first), kSumsWidth};
}

void PackedGemm::Multiply(const WordRows& rows, const uint32_t* packed, int64_t first,
                          WordScaling scaling) const {
  const auto advance = [step = tile->panel](auto*&... pointers) {
    ((pointers += pointers != nullptr ? step : 0), ...);
  };
  for (int64_t column = 0; column < Width(first); column += tile->panel) {
    WordBlock block = BlockAt(*this, rows, packed, first + column);
    block.scaling = &scaling;
    tile->multiply(block);
    advance(scaling.offsets, scaling.scales, scaling.biases, scaling.floats, scaling.residual,
            scaling.bytes);
  }
}

}  // namespace ragtime::kernels

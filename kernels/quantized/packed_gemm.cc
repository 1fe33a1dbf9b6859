#include "kernels/quantized/packed_gemm.h"

#include <algorithm>

namespace ragtime::kernels {
namespace {

TileArgs ArgsForPanel(const PackedGemm& gemm, const EncodedRows& rows, const uint32_t* packed,
                      int64_t column) {
  const uint32_t* panel = packed + column / gemm.tile->panel * gemm.panel_size();
  const int64_t left = gemm.columns - column;
  return {.rows = rows,
          .panel = panel,
          .zero_point_terms = gemm.zero_point_terms,
          .words = gemm.words,
          .spill_list_size = gemm.spill_lines * kSpillColumns,
          .columns = left,
          .next = left > gemm.tile->panel ? panel + gemm.panel_size() : packed};
}

}  // namespace

int64_t PackedGemm::BlockRows(int64_t rows) const {
  constexpr int64_t kBlockWords = 40 << 10;
  constexpr int64_t kWholeTiles = 24;  // Most tiles' heights divide this.
  const int64_t most = std::clamp(kBlockWords / (row_size() + 1) / kWholeTiles * kWholeTiles,
                                  kWholeTiles, kMostBlockRows);
  return RoundUp(CeilDiv(rows, CeilDiv(rows, most)), kWholeTiles / 2);
}

Matrix<const int32_t> PackedGemm::Multiply(const EncodedRows& rows, const uint32_t* packed,
                                           int64_t first, int32_t* sums) const {
  for (int64_t column = 0; column < Width(first); column += tile->panel) {
    TileArgs block = ArgsForPanel(*this, rows, packed, first + column);
    block.sums = sums + column;
    tile->multiply(block);
  }
  return {sums, rows.count, Width(first), kSumsWidth};
}

void PackedGemm::Multiply(const EncodedRows& rows, const uint32_t* packed, int64_t first,
                          TileEpilogue epilogue) const {
  const auto advance = [step = tile->panel](auto*&... pointers) {
    ((pointers += pointers != nullptr ? step : 0), ...);
  };
  for (int64_t column = 0; column < Width(first); column += tile->panel) {
    TileArgs block = ArgsForPanel(*this, rows, packed, first + column);
    block.epilogue = &epilogue;
    tile->multiply(block);
    advance(epilogue.offsets, epilogue.scales, epilogue.biases, epilogue.floats, epilogue.residual,
            epilogue.bytes);
  }
}

}  // namespace ragtime::kernels

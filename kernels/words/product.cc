#include "kernels/words/product.h"

#include <algorithm>

namespace ragtime::kernels {

int64_t WordProduct::BlockRows(int64_t rows) const {
  constexpr int64_t kBlockWords = 40 << 10;
  constexpr int64_t kWholeTiles = 24;  // For most tiles' heights.
  constexpr int64_t kMostRows = 96;    // Their sums stay in L1.
  const int64_t most = std::clamp(kBlockWords / (row_size() + 1) / kWholeTiles * kWholeTiles,
                                  kWholeTiles, kMostRows);
  return RoundUp(CeilDiv(rows, CeilDiv(rows, most)), kWholeTiles / 2);
}

Matrix<const int32_t> WordProduct::Multiply(const uint32_t* rows, int64_t count,
                                            const uint32_t* packed, int64_t first,
                                            int32_t* sums) const {
  const int64_t width = std::min<int64_t>(kSumsWidth, columns - first);
  const uint32_t* panel = packed + first / tile->panel * panel_size();
  for (int64_t column = 0; column < width; column += tile->panel, panel += panel_size()) {
    const uint32_t* next = first + column + tile->panel < columns ? panel + panel_size() : packed;
    tile->multiply({rows, count, row_size(), panel, terms, words, next, sums + column});
  }
  return {sums, count, width, kSumsWidth};
}

}  // namespace ragtime::kernels

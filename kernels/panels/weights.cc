#include "kernels/panels/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace ragtime::kernels {
namespace {

constexpr int64_t kHalfLineBytes = 2 * int64_t{kPanelColumns};
constexpr int64_t kGroupBytes = 4 * int64_t{kPanelColumns};
constexpr uint32_t kInfinityBits = 0x7F800000;

// This cuts off the bits that the format lacks.
uint16_t Narrow(FloatFormat format, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (format == FloatFormat::kBf16) return bits >> 16;
  const float size = std::min(65504.0F, std::abs(value));
  const uint32_t sign = bits >> 16 & 0x8000;
  if (size < 0x1p-14F) return sign | static_cast<uint32_t>(size * 0x1p24F);
  return sign | ((std::bit_cast<uint32_t>(size) >> 13) - (112 << 10));
}

float Widen(FloatFormat format, uint32_t bits) {
  if (format == FloatFormat::kBf16) return std::bit_cast<float>(bits << 16);
  const uint32_t size = bits & 0x7FFF;
  const float value = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                   : std::bit_cast<float>((size << 13) + (112 << 23));
  return size == bits ? value : -value;
}

template <typename T>
T Read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void Write(T value, std::byte* to) {
  std::memcpy(to, &value, sizeof(T));
}

// Where the parts of one block of one column lie, in bytes from the first panel.
struct BlockPlace {
  BlockPlace(const PanelWeights& layout, int64_t block, int64_t column)
      : bits(layout.blocks->bits) {
    const BlockFormat& format = *layout.blocks;
    const int64_t block_bytes = layout.panel_bytes() / (layout.padded_depth() / format.size);
    int64_t line = column / kPanelColumns * layout.panel_bytes() + block * block_bytes;
    const int64_t as_half = PlaceInLine(FloatFormat::kBf16, column);
    const int64_t as_word = column % kPanelColumns * 4;
    scale = line + (format.has_bf16_scales ? as_half : as_word);
    line += format.has_bf16_scales ? kHalfLineBytes : kGroupBytes;
    zero_point = line + as_half;
    weights = line + (format.has_zero_points ? kHalfLineBytes : 0) + as_word;
  }

  int64_t ByteOf(int64_t k) const {
    return weights + (bits == 4 ? k / 8 : k / 4) * kGroupBytes + k % 4;
  }
  int ShiftOf(int64_t k) const { return bits == 4 ? static_cast<int>(k & 4) : 0; }

  int bits;
  int64_t scale, zero_point, weights;
};

// Gives the values of k from `begin` to `end`, which lie in one block.
void UnpackFromBlock(const PanelWeights& layout, const std::byte* panels, int64_t column,
                     int64_t begin, int64_t end, float* to) {
  const BlockFormat& format = *layout.blocks;
  const BlockPlace place(layout, begin / format.size, column);
  const float scale = format.has_bf16_scales
                          ? Widen(FloatFormat::kBf16, Read<uint16_t>(panels + place.scale))
                          : Read<float>(panels + place.scale);
  const int zero_point =
      format.has_zero_points ? Read<uint16_t>(panels + place.zero_point) : 1 << (format.bits - 1);
  for (int64_t k = begin % format.size, last = k + end - begin; k < last; ++k) {
    const int weight = Read<uint8_t>(panels + place.ByteOf(k)) >> place.ShiftOf(k);
    const int code = weight & ((1 << format.bits) - 1);
    *to++ = (format.codebook != nullptr ? format.codebook[code]
                                        : static_cast<float>(code - zero_point)) *
            scale;
  }
}

// Returns the least BF16 scale with which no weight is beyond 127.
float ScaleFor(const std::vector<float>& weights) {
  uint32_t largest = 0;
  for (const float weight : weights)
    largest = std::max(largest, std::bit_cast<uint32_t>(weight) & INT32_MAX);
  if (largest >= kInfinityBits) return NAN;
  const float scale = std::max(std::bit_cast<float>(largest) / 127, 0x1p-120F);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(scale) + 0xFFFF) & 0xFFFF0000);
}

}  // namespace

int64_t PanelWeights::panel_bytes() const {
  if (!blocks) return depth * (floats == FloatFormat::kFp32 ? kGroupBytes : kHalfLineBytes);
  const int64_t lines = (blocks->has_bf16_scales ? 1 : 2) + (blocks->has_zero_points ? 1 : 0);
  const int64_t weights = blocks->size * kPanelColumns * blocks->bits / 8;
  return CeilDiv(depth, blocks->size) * (lines * kHalfLineBytes + weights);
}

bool FitsExactly(FloatFormat format, const float* values, int64_t count) {
  uint32_t wrong = 0;
  if (format == FloatFormat::kBf16) {
#pragma omp simd reduction(| : wrong)
    for (int64_t i = 0; i < count; ++i) {
      const auto bits = std::bit_cast<uint32_t>(values[i]);
      wrong |= (bits & 0xFFFF) | ((bits & kInfinityBits) == kInfinityBits ? 1 : 0);
    }
    return wrong == 0;
  }
  return std::all_of(values, values + count,
                     [&](float value) { return Widen(format, Narrow(format, value)) == value; });
}

void PackHalves(const PanelWeights& layout, Matrix<const float> part, int64_t row, int64_t column,
                std::byte* panels) {
  const FloatFormat format = layout.floats;
  for (int64_t first = 0; first < part.columns;) {
    const int64_t panel = (column + first) / kPanelColumns;
    const int64_t last = std::min(part.columns, (panel + 1) * kPanelColumns - column);
    std::byte* line = panels + panel * layout.panel_bytes() + row * kHalfLineBytes;
    for (int64_t k = 0; k < part.rows; ++k, line += kHalfLineBytes) {
      for (int64_t j = first; j < last; ++j)
        Write(Narrow(format, part(k, j)), line + PlaceInLine(format, column + j));
    }
    first = last;
  }
}

void PackBlock(const PanelWeights& layout, int64_t block, int64_t column, const uint8_t* weights,
               float scale, int zero_point, std::byte* panels) {
  const BlockFormat& format = *layout.blocks;
  const BlockPlace place(layout, block, column);
  if (format.has_bf16_scales) {
    Write(Narrow(FloatFormat::kBf16, scale), panels + place.scale);
  } else {
    Write(scale, panels + place.scale);
  }
  if (format.has_zero_points) Write(static_cast<uint16_t>(zero_point), panels + place.zero_point);
  const auto* from = reinterpret_cast<const std::byte*>(weights);
  for (int64_t k = 0; k < format.size; k += 32 / format.bits) {
    const uint32_t high = format.bits == 4 ? Read<uint32_t>(from + k + 4) << 4 : 0;
    Write(Read<uint32_t>(from + k) | high, panels + place.ByteOf(k));
  }
}

void QuantizeBlocks(const PanelWeights& layout, Matrix<const float> part, int64_t row,
                    int64_t column, std::byte* panels) {
  const int64_t size = layout.blocks->size;
  std::vector<float> values(size);
  std::vector<uint8_t> weights(size);
  for (int64_t first = 0; first < part.rows; first += size) {
    for (int64_t j = 0; j < part.columns; ++j) {
      for (int64_t k = 0; k < size; ++k) values[k] = first + k < part.rows ? part(first + k, j) : 0;
      const float scale = ScaleFor(values);
#pragma omp simd
      for (int64_t k = 0; k < size; ++k) {
        constexpr float kRounder = 0x1.8p23F + 128;  // Adding it leaves the weight in the low bits.
        weights[k] = static_cast<uint8_t>(std::bit_cast<uint32_t>(values[k] / scale + kRounder));
      }
      PackBlock(layout, (row + first) / size, column + j, weights.data(), scale, 128, panels);
    }
  }
}

void UnpackPanelColumn(const PanelWeights& layout, const std::byte* panels, int64_t column,
                       float* to) {
  if (layout.blocks) {
    for (int64_t k = 0, size = layout.blocks->size; k < layout.depth; k += size)
      UnpackFromBlock(layout, panels, column, k, std::min(k + size, layout.depth), to + k);
    return;
  }
  const std::byte* from =
      panels + column / kPanelColumns * layout.panel_bytes() + PlaceInLine(layout.floats, column);
  for (int64_t k = 0; k < layout.depth; ++k)
    to[k] = Widen(layout.floats, Read<uint16_t>(from + k * kHalfLineBytes));
}

void UnpackPanelRow(const PanelWeights& layout, const std::byte* panels, int64_t row, float* to) {
  const int64_t panel_bytes = layout.panel_bytes();
  for (int64_t column = 0; column < layout.columns; ++column) {
    if (layout.blocks) {
      UnpackFromBlock(layout, panels, column, row, row + 1, to + column);
    } else {
      const std::byte* line = panels + column / kPanelColumns * panel_bytes + row * kHalfLineBytes;
      to[column] = Widen(layout.floats, Read<uint16_t>(line + PlaceInLine(layout.floats, column)));
    }
  }
}

}  // namespace ragtime::kernels

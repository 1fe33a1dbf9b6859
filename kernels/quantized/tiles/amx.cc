// The int8 and BF16 tiles for Intel's Advanced Matrix Extensions.
//
// AMX has eight registers, each of which holds a matrix of up to 16 rows of 16 words. One
// instruction multiplies two of them and adds the product to a third. Registers 0 to 3 hold the
// sums, 4 and 5 hold rows, and 6 and 7 hold weights. The panels have the layout of AVX-512's tiles.

#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

constexpr int kSide = 16;

// GCC's intrinsics for these instructions do not tell the optimiser which memory they touch.
template <int kRegister>
void Load(const uint32_t* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kRegister) : "memory");
}
// Rows are read once for each panel, so this hints that they should not displace it from L1.
template <int kRegister>
void LoadOnce(const uint32_t* from, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kRegister)
               : "memory");
}
template <int kRegister>
void Store(uint32_t* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(to), "r"(stride), "i"(kRegister) : "memory");
}
template <int kRegister>
void Zero() {
  asm volatile("tilezero %%tmm%c0" ::"i"(kRegister));
}

// Gives the registers their shapes. That is slow, so it is done only if they have other shapes.
void Configure(int64_t rows, int64_t words) {
  struct alignas(64) Configuration {
    uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };
  Configuration wanted = {.palette = 1}, current;
  for (int i = 0; i < 8; ++i) {
    wanted.rows[i] = static_cast<uint8_t>(i < 6 ? rows : words);
    wanted.row_bytes[i] = static_cast<uint16_t>(4 * (i == 4 || i == 5 ? words : kSide));
  }
  asm volatile("sttilecfg %0" : "=m"(current));
  if (__builtin_memcmp(&current, &wanted, sizeof wanted) != 0)
    asm volatile("ldtilecfg %0" ::"m"(wanted));
}

template <Element kFormat>
struct Matrices : TileLoop<Matrices<kFormat>, kSide, 2 * kSide, 2> {
  using Loop = TileLoop<Matrices, kSide, 2 * kSide, 2>;
  using Loop::kPanel, typename Loop::Vector;
  static constexpr Element kElement = kFormat;

  template <int kWidth, typename Output>
  [[gnu::noinline]] static void Run(const TileArgs& block, const auto&... output) {
    Strip<kWidth, Output>(block, Output{output...}).Run();
  }

 private:
  template <int kSums, int kRows, int kWeights>
  static void Add() {
    if constexpr (kFormat == Element::kInt8) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kRows), "i"(kWeights));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kRows),
                   "i"(kWeights));
    }
  }

  // Goes down a block's rows, two registers at a time. The sums of one pair wait in memory, and
  // the vector units apply their epilogue while the matrix unit multiplies the next pair.
  //
  // All registers have one height, and all steps along k have one depth. Where these do not divide
  // the block, the last register repeats some rows, and the last step repeats some words and
  // multiplies them by zeros. A BF16 row has whole steps, since an infinity times zero is NaN.
  template <int kWidth, typename Output>
  class Strip {
   public:
    [[gnu::always_inline]] Strip(const TileArgs& block, const Output& output)
        : block_(block),
          output_(output),
          registers_((block.rows.count + kSide - 1) / kSide),
          height_((block.rows.count + registers_ - 1) / registers_),
          depth_(block.words < kSide ? block.words : kSide),
          steps_((block.words + kSide - 1) / kSide),
          lines_(block.panel + block.zero_point_terms * kPanel) {
      for (int v = 0; v < kWidth && kFormat == Element::kInt8; ++v) {
        shared_[v] = output_.Offset(v);
        if (block.rows.terms_stride == 0) shared_[v] += Loop::Terms(block, 0, v);
      }
    }

    [[gnu::always_inline]] void Run() {
      alignas(64) uint32_t sums[2 * kSide * kPanel], padded[kSide * kPanel];
      const uint32_t* last_lines = lines_ + (block_.words - depth_) * kPanel;
      if (const int64_t repeated = steps_ * depth_ - block_.words; repeated > 0) {
        for (int64_t i = 0; i < kSide * kPanel / kSide; ++i) {
          reinterpret_cast<Vector*>(padded)[i] =
              i < 2 * repeated ? Vector{} : reinterpret_cast<const Vector*>(last_lines)[i];
        }
        last_lines = padded;
      }
      Configure(height_, depth_);
      for (int64_t first = 0; first < registers_; first += 2) {
        first + 1 < registers_ ? Multiply<true>(first, last_lines, sums)
                               : Multiply<false>(first, last_lines, sums);
      }
      StoreRows(waiting_);
    }

   private:
    int64_t FirstRow(int64_t index) const {
      return index + 1 < registers_ ? index * height_ : block_.rows.count - height_;
    }

    template <bool kPair>
    [[gnu::always_inline]] void Multiply(int64_t index, const uint32_t* last_lines,
                                         uint32_t* sums) {
      constexpr bool kWide = kWidth == 2;
      const int64_t stride = block_.rows.stride, first = FirstRow(index);
      const int64_t second = kPair ? FirstRow(index + 1) - first : 0;
      const int64_t rows_in_step = (waiting_ + steps_ - 1) / steps_;
      const int64_t prefetches = (2 * kSide + (registers_ + 1) / 2 - 1) / ((registers_ + 1) / 2);
      Zero<0>();
      if (kWide) Zero<1>();
      if (kPair) Zero<2>();
      if (kPair && kWide) Zero<3>();
      for (int64_t step = 0; step < steps_; ++step) {
        const bool is_last = step + 1 == steps_;
        const uint32_t* lines = is_last ? last_lines : lines_ + step * kSide * kPanel;
        const uint32_t* words =
            block_.rows.words + first * stride + (is_last ? block_.words - depth_ : step * kSide);
        LoadOnce<4>(words, stride);
        Load<6>(lines, kPanel);
        Add<0, 4, 6>();
        if (kWide) Load<7>(lines + kSide, kPanel), Add<1, 4, 7>();
        if (kPair) LoadOnce<5>(words + second * stride, stride), Add<2, 5, 6>();
        if (kPair && kWide) Add<3, 5, 7>();
        for (int64_t i = 0; i < prefetches; ++i, block_.next += kSide)
          __builtin_prefetch(block_.next, 0, 2);
        StoreRows(rows_in_step < waiting_ ? rows_in_step : waiting_);
      }
      Store<0>(sums, kPanel);
      if (kWide) Store<1>(sums + kSide, kPanel);
      if (kPair) Store<2>(sums + second * kPanel, kPanel);
      if (kPair && kWide) Store<3>(sums + second * kPanel + kSide, kPanel);
      next_sums_ = sums + (row_ - first) * kPanel;
      waiting_ = first + second + height_ - row_;
    }

    [[gnu::always_inline]] void StoreRows(int64_t count) {
      waiting_ -= count;
      for (; count > 0; --count, ++row_, next_sums_ += kPanel) {
        Vector totals[kWidth];
#pragma GCC unroll 2
        for (int v = 0; v < kWidth; ++v) {
          totals[v] = reinterpret_cast<const Vector*>(next_sums_)[v] + shared_[v];
          if (kFormat == Element::kInt8 && block_.rows.terms_stride != 0)
            totals[v] += Loop::Terms(block_, row_, v);
        }
        output_.PrefetchRow(kSide, kWidth * kSide);
        output_.template StoreRow<kWidth>(totals);
      }
    }

    TileArgs block_;
    Output output_;
    const int64_t registers_, height_;  // The rows fill this many registers, of this height.
    const int64_t depth_, steps_;
    const uint32_t* const lines_;
    Vector shared_[kWidth] = {};  // The offsets and zero point terms that every row adds.

    // The next row for the epilogue, its sums, and the number of rows whose sums are in memory.
    int64_t row_ = 0;
    const uint32_t* next_sums_ = nullptr;
    int64_t waiting_ = 0;
  };
};

// Integer sums are exact, so a block that is too small to pay for AMX can go to another tile.
void MultiplyBytes(const TileArgs& block) {
  constexpr int64_t kFewestRows = 4, kFewestWords = 12;
  if (block.rows.count < kFewestRows || block.words < kFewestWords) {
    kAvx512Vnni.multiply(block);
  } else {
    Matrices<Element::kInt8>::Multiply(block);
  }
}

void DepthwiseBytes(const DepthwiseTileArgs& args) { kAvx512Vnni.depthwise(args); }

}  // namespace

const GemmTile kAmxBytes = {.name = "int8 (amx)",
                            .encoding = Encoding::kUint8,
                            .panel = 2 * kSide,
                            .multiply = MultiplyBytes,
                            .row_step = kSide,
                            .depthwise = DepthwiseBytes};

const GemmTile kAmxBfloats = {.name = "bf16 (amx)",
                              .encoding = Encoding::kBf16,
                              .panel = 2 * kSide,
                              .multiply = Matrices<Element::kBf16>::Multiply,
                              .row_step = kSide};

}  // namespace ragtime::kernels

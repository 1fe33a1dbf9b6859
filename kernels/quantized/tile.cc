#include "kernels/quantized/tile.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

template <Isa kIsa>
void MultiplySigns(const WordBlock& block) {
  constexpr int kPanel = TilingFor(kIsa).sign_panel;
  const int64_t rows = RoundUp(block.rows.count, kSpareRows);
  const int64_t stride = 4 * block.rows.stride;
  TableFor(kIsa).signs(
      View(block.rows.terms, {{1}, {rows, block.rows.terms_stride}}),
      View(reinterpret_cast<const uint8_t*>(block.rows.words), {{8 * block.words}, {rows, stride}}),
      View(reinterpret_cast<const uint8_t*>(block.panel + kPanel),
           {{kPanel}, {4 * block.words, kPanel}}),
      View(block.sums, {{kPanel}, {rows, kSumsWidth}}));
}

template <Isa kIsa>
constexpr WordTile kHalideSigns = {"binary (popcount)", Encoding::kSignBytes,
                                   TilingFor(kIsa).sign_panel, MultiplySigns<kIsa>};

struct Offer {
  Isa isa;
  Element element;
  const WordTile* tile;
  bool runs = true;
};

std::vector<Offer> Offers() {
  using enum Element;
  using enum Isa;
#if defined(__aarch64__)
  return {{kNeon, kBytes, &kNeonShorts},
          {kNeon, kBytes, &kNeonDot, (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0},
          {kNeon, kBfloats, &kNeonBfloats, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0},
          {kNeon, kSigns, &kHalideSigns<kNeon>}};
#else
  unsigned eax = 0, unused = 0;  // Not every compiler's builtin knows of AVX-VNNI.
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  return {{kBaseline, kBytes, &kSse2Shorts},
          {kBaseline, kSigns, &kHalideSigns<kBaseline>},
          {kAvx2, kBytes, &kAvx2Shorts},
          {kAvx2, kBytes, &kAvxVnni, (eax & bit_AVXVNNI) != 0},
          {kAvx2, kSigns, &kHalideSigns<kAvx2>},
          {kAvx2, kSigns, &kAvx2Signs},
          {kAvx512, kBytes, &kAvx512Shorts},
          {kAvx512, kBytes, &kAvx512Vnni, __builtin_cpu_supports("avx512vnni") != 0},
          {kAvx512, kBfloats, &kAvx512Bfloats, __builtin_cpu_supports("avx512bf16") != 0},
          {kAvx512, kSigns, &kHalideSigns<kAvx512>},
          {kAvx512, kSigns, &kAvx512Signs, __builtin_cpu_supports("avx512vpopcntdq") != 0}};
#endif
}

}  // namespace

std::vector<const WordTile*> WordTiles(Isa isa, Element element) {
  static const auto& offers = *new std::vector(Offers());  // In a virtual machine, CPUID is slow.
  std::vector<const WordTile*> tiles;
  for (const Offer& offer : offers) {
    if (offer.isa == isa && offer.element == element && offer.runs) tiles.push_back(offer.tile);
  }
  return tiles;
}

}  // namespace ragtime::kernels

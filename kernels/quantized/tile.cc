#include "kernels/quantized/tile.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#else
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <cstdlib>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

template <Isa kIsa>
void MultiplySigns(const TileArgs& block) {
  constexpr int kPanel = TilingFor(kIsa).sign_panel;
  const int64_t rows = RoundUp(block.rows.count, kSpareRows);
  const int64_t stride = 4 * block.rows.stride;
  TableFor(kIsa).signs(
      View(block.rows.zero_point_terms, {{1}, {rows, block.rows.terms_stride}}),
      View(reinterpret_cast<const uint8_t*>(block.rows.words), {{8 * block.words}, {rows, stride}}),
      View(reinterpret_cast<const uint8_t*>(block.panel + kPanel),
           {{kPanel}, {4 * block.words, kPanel}}),
      View(block.sums, {{kPanel}, {rows, kSumsWidth}}));
}

template <Isa kIsa>
constexpr GemmTile kHalideSigns = {"binary (popcount)", Encoding::kSignBytes,
                                   TilingFor(kIsa).sign_panel, MultiplySigns<kIsa>};

struct TileEntry {
  Isa isa;
  Element element;
  const GemmTile* tile;
  bool runs = true;
};

std::vector<TileEntry> TileEntries() {
  using enum Element;
  using enum Isa;
#if defined(__aarch64__)
  return {{kNeon, kInt8, &kNeonShorts},
          {kNeon, kInt8, &kNeonDot, (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0},
          {kNeon, kInt8, &kNeonI8mm, (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0},
          {kNeon, kBf16, &kNeonBfloats, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0},
          {kNeon, kBinary, &kHalideSigns<kNeon>}};
#else
  unsigned eax = 0, edx = 0, unused = 0;  // Not every compiler's builtin knows of these two.
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx);
  // A process must ask Linux for AMX's registers, which are component 18 of a thread's state.
  constexpr unsigned kAmxBits = 1 << 22 | 1 << 24 | 1 << 25;  // BF16, the registers, and int8.
  const bool amx = (edx & kAmxBits) == kAmxBits && __builtin_cpu_supports("avx512vnni") &&
                   syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, 18) == 0;
  // The variable lets a newer CPU measure the tiles of plain AVX2, which give the same bits.
  const bool avx_vnni = (eax & bit_AVXVNNI) != 0 && std::getenv("RAGTIME_NO_AVX_VNNI") == nullptr;
  return {{kBaseline, kInt8, &kSse2Shorts},
          {kBaseline, kBinary, &kHalideSigns<kBaseline>},
          {kAvx2, kInt8, &kAvx2Shorts},
          {kAvx2, kInt8, &kAvxVnni, avx_vnni},
          {kAvx2, kBinary, &kHalideSigns<kAvx2>},
          {kAvx2, kBinary, &kAvx2Signs},
          {kAvx512, kInt8, &kAvx512Shorts},
          {kAvx512, kInt8, &kAvx512Vnni, __builtin_cpu_supports("avx512vnni") != 0},
          {kAvx512, kInt8, &kAmxBytes, amx},
          {kAvx512, kBf16, &kAvx512Bfloats, __builtin_cpu_supports("avx512bf16") != 0},
          {kAvx512, kBf16, &kAmxBfloats, amx},
          {kAvx512, kBinary, &kHalideSigns<kAvx512>},
          {kAvx512, kBinary, &kAvx512Signs, __builtin_cpu_supports("avx512vpopcntdq") != 0}};
#endif
}

}  // namespace

std::vector<const GemmTile*> GemmTiles(Isa isa, Element element) {
  static const auto& entries =
      *new std::vector(TileEntries());  // In a virtual machine, CPUID is slow.
  std::vector<const GemmTile*> tiles;
  for (const TileEntry& entry : entries) {
    if (entry.isa == isa && entry.element == element && entry.runs) tiles.push_back(entry.tile);
  }
  return tiles;
}

}  // namespace ragtime::kernels

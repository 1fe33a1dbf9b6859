#include <emmintrin.h>

#include "kernels/quantized/tiles/depthwise.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Shorts : TileLoop<Shorts, 4, 4, 2> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return sum + reinterpret_cast<Vector>(
                     _mm_madd_epi16(reinterpret_cast<__m128i>(x), reinterpret_cast<__m128i>(w)));
  }
};

}  // namespace

const GemmTile kSse2Shorts = {.name = "int8 (sse2)",
                              .encoding = Encoding::kInt16,
                              .panel = Shorts::kPanel,
                              .multiply = Shorts::Multiply,
                              .column_step = Shorts::kColumnStep,
                              .depthwise = DepthwiseLoop<Shorts, 2>::Run};

}  // namespace ragtime::kernels

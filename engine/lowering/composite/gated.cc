// Expands the parts of gated feed-forward layers and of mixtures of experts.

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

void GeGlu(Expansion& e) {
  e.Output(e("Mul", {e("Gelu", {e.input(0)}, e.AttributesBut({})), e.input(1)}));
}

void SwiGlu(Expansion& e) {
  e.Output(e("Mul", {e("Swish", {e.input(0)}, e.AttributesBut({})), e.input(1)}));
}

void GroupedMatMul(Expansion& e) {
  enum Input { kRows, kMatrices, kGroups, kBiases };
  const ValueId matrices = e.reader().Int("transB", 0) != 0
                               ? e.Transpose(e.input(kMatrices), {0, 2, 1})
                               : e.input(kMatrices);
  const ValueId products =
      e("ragtime.GroupedProducts", {e.input(kRows), matrices, e.input(kGroups)});
  e.Output(e.Plus(products, e.has_input(kBiases) ? e("Gather", {e.input(kBiases), e.input(kGroups)})
                                                 : kNoValue));
}

constexpr Lowering kGatedTable[] = {
    {"GeGLU", GeGlu, 2},
    {"GroupedMatMul", GroupedMatMul, 3, 4},
    {"SwiGLU", SwiGlu, 2},
};

}  // namespace

constexpr Lowerings kGatedLowerings = kGatedTable;

}  // namespace ragtime

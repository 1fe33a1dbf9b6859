#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

void RandomOfShape(Expansion& e) {
  const ValueId like = e("ConstantOfShape", {e.List(e.reader().Require<Shape>("shape"))});
  e.Output(e(e.node().op + "Like", {like}, e.AttributesBut({"shape"})));
}

void Bernoulli(Expansion& e) {
  const ValueId draws = e("RandomUniformLike", {e.input(0)}, e.AttributesBut({"dtype"}));
  e.Output(e("Cast", {e("Less", {draws, e.input(0)})},
             {{"to", e.reader().Int("dtype", static_cast<int64_t>(e.info(draws).dtype))}}));
}

// This uses the Gumbel-max trick: it adds Gumbel noise to the log-probabilities, and takes the
// argmax.
void Multinomial(Expansion& e) {
  if (e.RankOf(e.input(0)) != 2) {
    e.Fail(Invalid("its input must be a matrix"));
    return;
  }
  const ValueId scores =
      e("Expand", {e.Unsqueeze(e.input(0), {1}), e.List({e.reader().Int("sample_size", 1), 1})});
  const ValueId draws = e("RandomUniformLike", {scores}, e.AttributesBut({"dtype", "sample_size"}));
  const ValueId noisy = e("Sub", {scores, e("Log", {e("Neg", {e("Log", {draws})})})});
  const ValueId classes = e("ArgMax", {noisy}, {{"axis", int64_t{2}}, {"keepdims", int64_t{0}}});
  e.Output(
      e("Cast", {classes}, {{"to", e.reader().Int("dtype", static_cast<int64_t>(DType::kInt32))}}));
}

constexpr Lowering kRandomTable[] = {
    {"Bernoulli", Bernoulli, 1},
    {"Multinomial", Multinomial, 1},
    {"RandomNormal", RandomOfShape, 0},
    {"RandomUniform", RandomOfShape, 0},
};

}  // namespace

constexpr Lowerings kRandomLowerings = kRandomTable;

}  // namespace ragtime

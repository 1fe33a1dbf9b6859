// The gradients of the normalisations.

#include <numeric>

#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"

namespace ragtime::gradients {
namespace {

// For normalize(x) * scale + bias, over the axes of x from `axis` on. `scale` broadcasts to x. The
// gradients go to the node's first three inputs.
void NormalizeAndScale(Backward& b, Term x, Term scale, Term dy, int64_t axis) {
  const Attributes attributes = {{"axis", axis}, {"epsilon", b.node().Get("epsilon", 1e-5F)}};
  const bool is_reshaped = x.id != b.x().id;
  const auto give = [&](size_t input, ValueId gradient) {
    b.Give(input, is_reshaped ? b.ReshapeLike(gradient, b.x(input)).id : gradient);
  };
  if (b.wants(0)) give(0, b(ops::kNormalizationGradient, {x, dy * scale}, attributes));
  if (b.wants(1))
    give(1, b.SumTo(dy * b.Apply("LayerNormalization", {x, b.Like(1, x)}, attributes), scale, x));
  if (b.wants(2)) give(2, b.SumTo(dy, is_reshaped ? scale : b.x(2), x));
}

void LayerNormalization(Backward& b) {
  if (b.dy(1) != kNoValue || b.dy(2) != kNoValue) {
    b.Fail(Unsupported("Ragtime has no gradient for its mean and its deviation"));
    return;
  }
  int64_t axis = b.node().Get<int64_t>("axis", -1);
  if (axis >= 0) axis -= b.RankOf(b.x());
  NormalizeAndScale(b, b.x(), b.x(1), b.dy(), axis);
}

// It sees the input as [images, groups, channels in a group, pixels]. There may be a scale for each
// channel or for each group.
void GroupOrInstanceNormalization(Backward& b) {
  const Term channels = b.SizeOf(b.x(), 1);
  const Term groups = b.node().op == "InstanceNormalization"
                          ? channels
                          : Term{&b, b.List({b.node().Get<int64_t>("num_groups", 1)})};
  Term pixels = {&b, b.List({1})};
  for (int axis = 2; axis < b.RankOf(b.x()); ++axis) pixels = pixels * b.SizeOf(b.x(), axis);
  const ValueId shape = b.Concat({b.SizeOf(b.x(), 0), groups, channels / groups, pixels});
  NormalizeAndScale(b, b.ReshapeTo(b.x(), shape),
                    b.ReshapeTo(b.x(1), b.Concat({groups, b.List({-1, 1})})),
                    b.ReshapeTo(b.dy(), shape), -2);
}

void BatchNormalization(Backward& b) {
  const int rank = b.RankOf(b.x());
  Shape per_channel(std::max(rank - 1, 1), 1);
  per_channel[0] = -1;
  const auto spread = [&](size_t i) {
    return Term{&b, b.Reshape(b.Cast(b.x(i), b.info(b.x()).dtype), per_channel)};
  };
  const Term scale = spread(1);
  const Term deviation = b.Apply("Sqrt", {spread(4) + b.node().Get("epsilon", 1e-5F)});
  const auto give_sum = [&](size_t i, Term gradient) {
    const ValueId sums = b.ReshapeLike(b.SumTo(gradient, scale, b.x()), b.x(i));
    b.Give(i, b.Cast(sums, b.info(b.x(i)).dtype));
  };
  if (b.wants(0)) b.Give(0, b.dy() * (scale / deviation));
  if (b.wants(1)) give_sum(1, b.dy() * (b.x() - spread(3)) / deviation);
  if (b.wants(2)) give_sum(2, b.dy());
}

constexpr GradientRule kNormRules[] = {
    {"BatchNormalization", BatchNormalization},
    {"GroupNormalization InstanceNormalization", GroupOrInstanceNormalization},
    {"LayerNormalization", LayerNormalization},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kNormGradients = gradients::kNormRules;

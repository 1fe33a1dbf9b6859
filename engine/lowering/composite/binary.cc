// Expands BinaryConvolve, and QONNX's BipolarQuant.

#include <numeric>

#include "engine/framework/fused.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// Returns 1 or -1 for each element, in FP32. An element that is 0 gets `zero_sign`.
ValueId SignsOf(Expansion& e, ValueId x, int64_t zero_sign) {
  const ValueId zero = e.Like(0, x);
  return e("Where",
           {e(zero_sign > 0 ? "GreaterOrEqual" : "Greater", {x, zero}), e.Scalar(1), e.Scalar(-1)});
}

void BipolarQuant(Expansion& e) { e.Output(e("Mul", {SignsOf(e, e.input(0), 1), e.input(1)})); }

void BinaryConvolve(Expansion& e) {
  NodeReader& node = e.reader();
  const int64_t zero_sign = node.Int("zero_sign", -1), pad_value = node.Int("pad_value", 0);
  const bool scaled = node.Choice<bool>("scale", {"none", "mean_abs"});
  const ValueInfo weights = e.info(e.input(1)), bias = e.info(e.input(2));
  node.RequireSameType(0, 1);
  node.RequireSameType(0, 2);
  if (zero_sign != 1 && zero_sign != -1)
    node.Fail(Invalid("zero_sign is {}, but must be -1 or 1", zero_sign));
  if (pad_value < -1 || pad_value > 1)
    node.Fail(Invalid("pad_value is {}, but must be -1, 0 or 1", pad_value));
  if (!kFloats.Has(weights.dtype))
    node.Fail(Unsupported("it is supported for {}", kFloats.ToString()));
  if (bias.present() && bias.has_rank && weights.rank() > 0 &&
      !MayEqual(bias.shape, {weights.shape[0]})) {
    node.Fail(Invalid("its bias has shape {}, but it has {} filters", ToString(bias.shape),
                      weights.shape[0].ToString()));
  }

  // A tiny double would lose its sign as a float.
  const auto narrowed = [&](ValueId x) {
    return weights.dtype == DType::kFloat32 ? x : SignsOf(e, x, zero_sign);
  };
  ValueId y = e.Convolve(ops::kBinaryConv, {narrowed(e.input(0)), narrowed(e.input(1))},
                         {{"zero_sign", zero_sign}, {"pad_value", pad_value}});
  y = e.Cast(y, weights.dtype);

  Shape within_filter(std::max(weights.rank() - 1, 1)), per_channel(within_filter.size(), 1);
  std::iota(within_filter.begin(), within_filter.end(), 1);
  per_channel[0] = -1;
  const auto spread = [&](ValueId values) { return e("Reshape", {values, e.List(per_channel)}); };
  if (scaled)
    y = e("Mul", {y, spread(e("ReduceMean", {e("Abs", {e.input(1)}), e.List(within_filter)}))});
  e.Output(bias.present() ? e("Add", {y, spread(e.input(2))}) : y);
}

constexpr Lowering kBinaryTable[] = {
    {"ai.ragtime.BinaryConvolve", BinaryConvolve, 2, 3},
    {"finn.custom_op.general.BipolarQuant", BipolarQuant, 2, 2},
    {"onnx.brevitas.BipolarQuant", BipolarQuant, 2, 2},
    {"qonnx.custom_op.general.BipolarQuant", BipolarQuant, 2, 2},
};

}  // namespace

constexpr Lowerings kBinaryLowerings = kBinaryTable;

}  // namespace ragtime

#include "engine/lowering/widen.h"

#include <utility>

#include "base/status.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// A few operators make floats of the type that an attribute gives. This returns its name, or null.
const char* TypeAttributeOf(const Node& node) {
  if (node.op == "MelWeightMatrix") return "output_datatype";
  return node.IsOneOf("RandomNormal RandomNormalLike RandomUniform RandomUniformLike") ? "dtype"
                                                                                       : nullptr;
}

std::optional<DType> RequestedHalves(const Node& node) {
  const char* name = TypeAttributeOf(node);
  return name != nullptr ? DTypeNumbered(node.Get<int64_t>(name, 0), kHalves) : std::nullopt;
}

}  // namespace

absl::Status Widener::Widen(const Node& node, Emit emit) {
  Node widened = node;
  if (RequestedHalves(node))
    widened.attributes[TypeAttributeOf(node)] = static_cast<int64_t>(DType::kFloat32);
  for (ValueId& input : widened.inputs) {
    if (!kHalves.Has(TypeOf(input))) continue;
    if (!fp32_versions_.contains(input)) {
      const ValueId fp32 = AddFp32Version(input);
      RAGTIME_RETURN_IF_ERROR(emit(CastNode(node.name, input, fp32, DType::kFloat32)));
    }
    input = fp32_versions_[input];
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (kHalves.Has(OriginalTypeOfOutput(node, i)))
      widened.outputs[i] = AddFp32Version(node.outputs[i]);
  }
  RAGTIME_RETURN_IF_ERROR(emit(std::move(widened)));

  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const DType original = OriginalTypeOfOutput(node, i);
    if (!kHalves.Has(original)) continue;
    const ValueId result = fp32_versions_[node.outputs[i]];
    // A result that turns out not to be FP32, such as a comparison's, keeps its type.
    const DType dtype = TypeOf(result) == DType::kFloat32 ? original : TypeOf(result);
    RAGTIME_RETURN_IF_ERROR(emit(CastNode(node.name, result, node.outputs[i], dtype)));
  }
  return absl::OkStatus();
}

DType Widener::TypeOf(ValueId id) const {
  return id == kNoValue ? DType::kUndefined : graph_.info(id).dtype;
}

// Returns the type that an output has in the file, if it is a float. With a few exceptions, that is
// the type of the node's first floating-point input. For an output whose type does not follow an
// input's, this returns FP32, so that the output is left alone.
DType Widener::OriginalTypeOfOutput(const Node& node, size_t output) const {
  if (const std::optional<DType> requested = RequestedHalves(node)) return *requested;
  const bool attribute_gives_type =
      node.Get<int64_t>("dtype", 0) != 0 || node.Get<int64_t>("output_dtype", 0) != 0;
  const bool is_statistic = node.op == "LayerNormalization" && output > 0;
  if (attribute_gives_type || is_statistic || node.op == "MelWeightMatrix") return DType::kFloat32;
  // These outputs have the types of the inputs `values`, `V` and `past_state`.
  if (node.op == "OneHot") return TypeOf(node.input(2));
  if (node.op == "Attention" && output == 2) return TypeOf(node.input(2));
  if (node.op == "LinearAttention" && output >= 1 && node.input(3) != kNoValue)
    return TypeOf(node.input(3));
  for (const ValueId input : node.inputs) {
    if ((kFloats | kHalves).Has(TypeOf(input))) return TypeOf(input);
  }
  return DType::kUndefined;
}

ValueId Widener::AddFp32Version(ValueId half) {
  const ValueId fp32 = graph_.AddValue(graph_.values[half].name + "/fp32");
  fp32_versions_[half] = fp32;
  return fp32;
}

// Returns an Identity if `from` already has the type.
Node Widener::CastNode(const std::string& name, ValueId from, ValueId to, DType dtype) const {
  if (TypeOf(from) == dtype) return {"Identity", Expansion::kOpset, name, {from}, {to}};
  return {"Cast", Expansion::kOpset, name, {from}, {to}, {{"to", static_cast<int64_t>(dtype)}}};
}

}  // namespace ragtime

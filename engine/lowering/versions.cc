// tests/e2e/operators/test_versions.py compares the two tables here with the history of ONNX's
// schemas.

#include "engine/lowering/versions.h"

#include <algorithm>
#include <string_view>

#include "base/status.h"

namespace ragtime {
namespace {

constexpr std::string_view kOnnx = "ai.onnx";

struct Version {
  std::string_view name;
  int64_t opset;
};

// Any operator may change its meaning in a later opset than these.
constexpr Version kNewestOfDomains[] = {
    {kOnnx, 29},
    {"ai.onnx.ml", 5},
    {"ai.onnx.preview", 1},
    {"ai.onnx.preview.training", 1},
    {"ai.ragtime", 1},
    {"com.microsoft", 1},
    {"finn.custom_op.general", 1},
    {"onnx.brevitas", 1},
    {"qonnx.custom_op.general", 2},
};

// Before these opsets, the same inputs and attributes meant something else. An operator that is not
// listed either reads its node's opset, or has only gained or lost attributes, inputs and types.
constexpr Version kOldestOfOperators[] = {
    {"Cast", 6},                       // The type was a string.
    {"Concat", 4},                     // The axis had a default of 1.
    {"Dropout", 7},                    // It trained by default.
    {"GlobalLpPool", 2},               // The exponent was a float.
    {"LpPool", 2},                     // The exponent was a float.
    {"MeanVarianceNormalization", 9},  // An experimental operator with other axes had the name.
    {"PRelu", 7},                      // The slopes went along the channels.
    {"Pad", 2},                        // The pads had another name and order.
    {"Reshape", 5},                    // The shape was an attribute.
    {"Scan", 9},                       // The inputs had a batch axis.
    {"Selu", 6},                       // The defaults had fewer digits.
    {"Split", 2},                      // The sizes could be floats, and the axis had no default.
    {"Tile", 6},                       // It repeated along one axis.
    {"Upsample", 7},                   // It had a scale for the height and one for the width.
};

absl::Status CheckVersion(const Node& node) {
  const std::string_view op = node.op;
  const size_t dot = op.rfind('.');
  const std::string_view domain = dot == std::string_view::npos ? kOnnx : op.substr(0, dot);
  const Version* newest = std::ranges::find(kNewestOfDomains, domain, &Version::name);
  if (newest == std::end(kNewestOfDomains)) return absl::OkStatus();
  if (node.opset > newest->opset) {
    return Unsupported("it uses opset {} of {}, but the newest that Ragtime knows is {}",
                       node.opset, domain, newest->opset);
  }
  if (domain != kOnnx) return absl::OkStatus();

  const Version* listed = std::ranges::find(kOldestOfOperators, op, &Version::name);
  const int64_t oldest = listed != std::end(kOldestOfOperators) ? listed->opset : 1;
  if (node.opset < oldest) {
    return Unsupported("it uses opset {}, but this operator is supported from opset {} on",
                       node.opset, oldest);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckVersions(const Graph& graph, const Target& target) {
  for (const Node& node : graph.nodes) {
    if (!target.HasPlugin(node.op))
      RAGTIME_RETURN_IF_ERROR(Within(node.Label(), CheckVersion(node)));
    for (const auto& [name, attribute] : node.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph != nullptr) RAGTIME_RETURN_IF_ERROR(CheckVersions(**subgraph, target));
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime

#include "engine/model/model.h"

#include <malloc.h>

#include <algorithm>

#include "base/status.h"
#include "engine/framework/batched_operator.h"
#include "engine/model/build.h"
#include "engine/model/tokenizer_files.h"
#include "engine/onnx/import.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// Returns the default for max_rows: as many rows as keep the widest value in the L2 cache, within
// bounds. An operator that needs more rows to be efficient raises it.
int64_t ChooseMaxRows(const Plan& plan) {
  int64_t widest = 1;
  for (const Plan::Step& step : plan.steps()) {
    const ValueInfo& info = plan.info(step.outputs[0]);
    if (info.rank() == 0 || !info.shape.back().is_number()) continue;
    widest = std::max(widest, (info.shape.back() * ElementBytes(info.dtype)).number());
  }
  const int64_t cached = kernels::L2CacheBytes() / widest;
  return std::max(std::clamp(cached, kLeastRows, kUsualRows), plan.rows_to_fill());
}

struct ResultSize {
  double fixed_bytes;  // The product of the sizes that are known, in bytes.
  bool is_dynamic;     // Whether an axis other than the batch axis is not.
};

// Describes one item's result for an output, after its reduction.
ResultSize SizeOfResult(const TensorSpec& output, const Reduction& reduction) {
  const int rank = static_cast<int>(output.shape.size());
  const std::optional<int> reduced = reduction.Axis(output, rank);
  ResultSize size = {static_cast<double>(ElementBytes(output.dtype)), !output.has_rank};
  for (int axis = 0; axis < rank; ++axis) {
    if (axis == reduced) continue;
    if (output.shape[axis] != TensorSpec::kDynamic) {
      size.fixed_bytes *= static_cast<double>(output.shape[axis]);
    } else if (axis != output.batch_axis) {
      size.is_dynamic = true;
    }
  }
  return size;
}

// The tokenizer's files are read only for a model that takes token ids.
bool TakesTokenIds(const Graph& graph) {
  return std::ranges::any_of(graph.inputs, [&](const Graph::Input& input) {
    return kIndices.Has(graph.info(input.value).dtype) && graph.info(input.value).rank() > 0;
  });
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(const std::filesystem::path& path,
                                                         const Settings& settings,
                                                         const Target& target) {
  RAGTIME_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(path, target.weight_budget));
  return Load(path, std::move(graph), settings, target);
}

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(
    const std::filesystem::path& path, Graph graph, const Settings& settings, const Target& target,
    const WeightStore::Weights* shared_weights) {
  SpecialTokens tokens = TakesTokenIds(graph) ? ReadSpecialTokens(path) : SpecialTokens();
  auto model = FromGraph(std::move(graph), settings, target, std::move(tokens), shared_weights);
  malloc_trim(0);  // The weights as they were before packing would otherwise stay resident.
  return model;
}

absl::StatusOr<std::shared_ptr<const Model>> Model::FromGraph(
    Graph graph, const Settings& settings, const Target& host, SpecialTokens tokens,
    const WeightStore::Weights* shared_weights) {
  RAGTIME_ASSIGN_OR_RETURN(ModelParts parts,
                           BuildModel(std::move(graph), settings, host, shared_weights));
  parts.signature.tokens = std::move(tokens);
  const int64_t max_rows = settings.max_rows.value_or(ChooseMaxRows(parts.plan));
  return std::make_shared<const Model>(std::move(parts.plan), std::move(parts.signature),
                                       std::move(parts.state), max_rows);
}

int64_t Model::Rows(const Item& item) const {
  constexpr int64_t kMostElementsInRow = 1024;
  int64_t most = 1;
  for (size_t i = 0; i < signature_.inputs.size(); ++i) {
    const TensorSpec& spec = signature_.inputs[i];
    int64_t rows = spec.has_rank ? 1 : item[i].size();
    for (size_t axis = 0; axis < spec.shape.size() && spec.counts_as_rows; ++axis) {
      if (spec.shape[axis] == TensorSpec::kDynamic) rows *= item[i].shape()[axis];
    }
    most = std::max({most, rows, (item[i].size() + TextBytes(item[i])) / kMostElementsInRow});
  }
  return most;
}

Model::ReplyEstimate Model::EstimateReply(absl::Span<const Item> items,
                                          absl::Span<const OutputRequest> outputs) const {
  const Item& longest =
      *std::ranges::max_element(items, {}, [&](const Item& item) { return Rows(item); });
  const auto count = static_cast<double>(items.size());
  double rows = 0;
  for (const Item& item : items) rows += static_cast<double>(Rows(item));

  // Shape inference takes longer than a small request does, so the signature is tried first.
  constexpr double kMostRows = 1024;
  constexpr double kMostBytes = 1 << 20;
  double bytes = 0;
  for (const OutputRequest& each : outputs) {
    const ResultSize size = SizeOfResult(signature_.outputs[each.output], each.reduction);
    bytes += size.fixed_bytes * (size.is_dynamic ? rows : count);
  }
  const auto longest_rows = static_cast<double>(Rows(longest));
  if (longest_rows * count < kMostRows && bytes < kMostBytes)
    return {0, static_cast<int64_t>(bytes)};

  const absl::StatusOr<std::vector<ValueInfo>> infos = InferOutputs(longest);
  if (!infos.ok()) return {};
  double padded = 0;
  bytes = 0;
  for (const auto& [output, reduction, is_sent] : outputs) {
    TensorSpec spec = signature_.outputs[output];
    const bool is_dynamic = SizeOfResult(spec, reduction).is_dynamic;
    const std::optional<Shape> shape = (*infos)[output].StaticShape();
    if (!shape) continue;
    spec.shape = *shape;
    const double longest_bytes = SizeOfResult(spec, reduction).fixed_bytes;
    if (is_sent && reduction.part == Reduction::kAllValues) padded += longest_bytes * count;
    bytes += longest_bytes * (is_dynamic ? rows / longest_rows : count);
  }
  const auto saturate = [](double size) { return static_cast<int64_t>(std::min(size, 0x1p62)); };
  return {saturate(padded), saturate(bytes)};
}

absl::StatusOr<std::vector<ValueInfo>> Model::InferOutputs(const Item& item) const {
  std::vector<ValueInfo> infos;
  for (size_t i = 0; i < plan_.inputs().size(); ++i)
    infos.push_back(ValueInfo::Of(InputOf(item, i)));
  Symbols symbols;
  return plan_.Infer(infos, symbols);
}

absl::Status Model::CheckLength(const Item& item, std::string_view name) const {
  if (!signature_.max_length) return absl::OkStatus();
  for (size_t i = 0; i < item.size(); ++i) {
    const TensorSpec& spec = signature_.inputs[i];
    if (!spec.sequence_axis || !spec.has_rank) continue;
    const int64_t length = item[i].shape()[*spec.sequence_axis];
    if (length <= *signature_.max_length) continue;
    // The limit was found with all inputs equally long. An item whose inputs differ in length may
    // still fit, so it is refused only if its own shapes fail.
    if (InferOutputs(item).ok()) break;
    return Invalid("input {:?}{}{}: {} steps are more than the {} that the model takes", spec.name,
                   name.empty() ? "" : ", ", name, length, *signature_.max_length);
  }
  return absl::OkStatus();
}

}  // namespace ragtime

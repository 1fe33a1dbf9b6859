#include "engine/decoder/decoder.h"

#include <malloc.h>

#include <algorithm>

#include "base/status.h"
#include "engine/decoder/rewrites.h"
#include "engine/decoder/trial.h"
#include "engine/framework/decoding.h"
#include "engine/model/compile.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "kernels/panels/paged_attention.h"

namespace ragtime {
namespace {

// Half of a minibatch is for a chunk of a prompt, and half for the tokens of those who are already
// answering. A larger chunk would be no faster, and would hold those up for longer.
constexpr int64_t kStepRows = 256;

// These plans get no requests from outside, so the signature needs only what the scheduler reads:
// which input counts the rows, and how many outputs there are.
std::shared_ptr<const Model> AsModel(Plan plan, int64_t max_rows) {
  Signature signature;
  signature.inputs.push_back({.shape = {1, TensorSpec::kDynamic}});
  signature.outputs.resize(plan.outputs().size());
  return std::make_shared<const Model>(std::move(plan), std::move(signature), StateSpec(),
                                       max_rows);
}

class DecoderBuilder {
 public:
  DecoderBuilder(const Graph& graph, const Settings& settings, int64_t context_length,
                 const Target& host, WeightStore::Weights weights)
      : graph_(graph),
        settings_(settings),
        host_(host),
        weights_(std::move(weights)),
        max_rows_(settings.max_rows.value_or(kStepRows)) {
    decoder_.context_length = context_length;
  }

  absl::StatusOr<Decoder> Build() && {
    Graph graph = graph_;
    RAGTIME_ASSIGN_OR_RETURN(in_, MakeStepGraph(graph));
    if (!in_.cross_pasts.empty() && (!in_.is_merged || in_.encoder_states == kNoValue))
      return Invalid("it does not compute its cross-attention's keys. Serve the merged decoder");
    RAGTIME_ASSIGN_OR_RETURN(decoder_.step,
                             CompileWith(std::move(graph), &DecoderBuilder::EditStep));
    if (!in_.cross_pasts.empty()) {
      graph = graph_;
      RAGTIME_ASSIGN_OR_RETURN(cross_in_, MakeCrossGraph(graph));
      RAGTIME_ASSIGN_OR_RETURN(decoder_.cross,
                               CompileWith(std::move(graph), &DecoderBuilder::EditCross));
    }

    // Exporters trace the later branch of a merged decoder with one token, and may leave out its
    // causal mask.
    decoder_.chunk_tokens = in_.is_merged ? 1 : std::max<int64_t>(max_rows_ / 2, 1);
    RAGTIME_ASSIGN_OR_RETURN(const CutResult cut, TryCutting(decoder_));
    if (decoder_.can_be_cut() && cut == CutResult::kOtherAnswer)
      return Invalid("a token's logits change with the tokens after it, or with how they are sent");
    if (decoder_.can_be_cut() && (cut == CutResult::kOtherBits || !decoder_.has_pages()))
      decoder_.why_not_cut = "its rounding may depend on how many tokens a step has";
    if (!decoder_.can_be_cut() && !in_.is_merged) decoder_.chunk_tokens = decoder_.context_length;
    return std::move(decoder_);
  }

 private:
  absl::StatusOr<std::shared_ptr<const Model>> CompileWith(
      Graph graph, absl::Status (DecoderBuilder::*edit)(Graph&)) {
    RAGTIME_ASSIGN_OR_RETURN(
        Plan plan, Compile(std::move(graph), settings_, host_,
                           {.edit_optimised = std::bind_front(edit, this),
                            .edit_specialized = std::bind_front(&DecoderBuilder::Finish, this),
                            .shared_weights = &weights_}));
    weights_.merge(WeightStore::Weights(plan.weights()));
    return AsModel(std::move(plan), max_rows_);
  }

  absl::Status EditStep(Graph& graph) {
    RAGTIME_RETURN_IF_ERROR(ReadSizes(graph));
    if (std::ranges::count(graph.nodes, "DynamicQuantizeLinear", &Node::op) > 0) {
      decoder_.why_not_cut =
          "DynamicQuantizeLinear scales all the tokens of a step alike. An FP32 file with "
          "precision=int8 does not";
    }
    Graph paged = graph;
    absl::StatusOr<PageLayout> layout = CacheAttention(
        paged, in_, {decoder_.context_length, in_.is_merged, settings_.precision}, host_);
    if (IsOutOfMemory(layout.status())) return layout.status();
    if (layout.ok()) {
      graph = std::move(paged);
      layout_ = *std::move(layout);
      decoder_.page_floats = layout_.floats;
      decoder_.source_page_floats = layout_.source_floats;
    } else {
      decoder_.why_no_pages = MessageOf(layout.status());
      RAGTIME_RETURN_IF_ERROR(ReadPasts(graph));
    }
    decoder_.reads_encoder_states = decoder_.needs_encoder() && IsRead(graph, in_.encoder_states);
    if (decoder_.needs_encoder() && !decoder_.reads_encoder_states) graph.inputs.pop_back();

    if (settings_.rewrite) FuseRmsNorm(graph);
    RAGTIME_RETURN_IF_ERROR(CleanUp(graph, host_));
    ChooseFromLastRows(graph, in_);
    return CleanUp(graph, host_);
  }

  absl::Status Finish(Graph& graph) {
    if (settings_.rewrite) FuseProjections(graph);
    DropDead(graph);
    return Validate(graph, host_);
  }

  absl::Status ReadSizes(const Graph& graph) {
    const auto last_size = [&](ValueId id, const char* name) -> absl::StatusOr<int64_t> {
      const ValueInfo& info = graph.info(id);
      if (info.rank() == 3 && info.shape[2].is_number() && info.shape[2].number() > 0)
        return info.shape[2].number();
      return Invalid("{} is {}, but must be [batch, tokens, a fixed size]", name, info.ToString());
    };
    RAGTIME_ASSIGN_OR_RETURN(decoder_.vocabulary_size, last_size(graph.outputs[0].value, "logits"));
    if (in_.encoder_states == kNoValue) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(decoder_.encoder_width,
                             last_size(in_.encoder_states, "encoder_hidden_states"));
    if (graph.info(in_.encoder_states).dtype == DType::kFloat32) return absl::OkStatus();
    return Unsupported("encoder_hidden_states must be FP32");
  }

  // A past starts with no tokens, along the one axis that neither it nor its present fixes.
  absl::Status ReadPasts(const Graph& graph) {
    for (size_t i = 0; i < in_.pasts.size(); ++i) {
      const ValueInfo &past = graph.info(in_.pasts[i]),
                      &present = graph.info(graph.outputs[1 + i].value);
      Shape shape;
      int64_t bytes = ElementBytes(past.dtype);
      for (int axis = 0; axis < past.rank() && past.rank() == present.rank(); ++axis) {
        const Dim size = MergeDims(past.shape[axis], present.shape[axis]);
        shape.push_back(size.is_number() ? size.number() : 0);
        bytes = (Dim(bytes) * std::max<int64_t>(shape.back(), 1)).number();
      }
      if (std::ranges::count(shape, 0) != 1 || past.dtype != present.dtype ||
          !CheckShape({bytes}).ok()) {
        return Unsupported("{:?} is {}, but must grow along exactly one axis",
                           graph.values[in_.pasts[i]].name, past.ToString());
      }
      decoder_.empty_pasts.emplace_back(past.dtype, shape, Buffer::Adopt(""));
      decoder_.carried_bytes_per_token += bytes;
    }
    return absl::OkStatus();
  }

  absl::Status EditCross(Graph& graph) {
    if (decoder_.has_pages()) {
      NodeWriter write(graph);
      for (Node& node : graph.nodes) write.Keep(std::move(node));
      const std::vector<Graph::Output> presents = std::exchange(graph.outputs, {});
      for (const auto& [keys, values, attributes] : layout_.cross_layers) {
        graph.outputs.push_back(
            {"stored",
             write(ops::kStoreSource, {presents[keys].value, presents[values].value}, attributes)});
      }
      write.Finish();
    }
    RAGTIME_RETURN_IF_ERROR(CleanUp(graph, host_));
    for (const Graph::Input& input : std::exchange(graph.inputs, {{cross_in_.encoder_states}})) {
      if (input.value != cross_in_.encoder_states && IsRead(graph, input.value))
        return Unsupported("its cross-attention's keys depend on {:?}",
                           graph.values[input.value].name);
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const Settings& settings_;
  const Target& host_;
  WeightStore::Weights weights_;
  const int64_t max_rows_;
  StepInputs in_;
  StepInputs cross_in_;
  PageLayout layout_;
  Decoder decoder_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Decoder>> Decoder::Build(const Graph& graph, Settings settings,
                                                              int64_t context_length,
                                                              const Target& host,
                                                              WeightStore::Weights weights) {
  settings.device = Device::kCpu;
  absl::StatusOr<Decoder> decoder =
      DecoderBuilder(graph, settings, context_length, host, std::move(weights)).Build();
  malloc_trim(0);
  RAGTIME_RETURN_IF_ERROR(decoder.status());
  return std::make_shared<const Decoder>(*std::move(decoder));
}

// A carried past exists three times during a step: as its input, its output and the copy of that.
int64_t Decoder::BytesFor(int64_t tokens, int64_t source_length) const {
  const auto pages = [](int64_t count) { return kernels::CeilDiv(count, kernels::kPageTokens); };
  const int64_t floats = pages(tokens) * page_floats + pages(source_length) * source_page_floats +
                         source_length * encoder_width;
  return 4 * floats + (3 * tokens + source_length) * carried_bytes_per_token;
}

}  // namespace ragtime

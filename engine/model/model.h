#ifndef RAGTIME_ENGINE_MODEL_MODEL_H_
#define RAGTIME_ENGINE_MODEL_MODEL_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/model/reduction.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

// The inputs for one run of a model: a tensor for each of the model's inputs, in order. In a chunk
// of a sequence, the hidden inputs of its StateSpec follow.
using Item = std::vector<Tensor>;

// A loaded model. Immutable, and shared by all threads.
class Model {
 public:
  // Imports an ONNX file, compiles its graph to a plan, and traces the plan's signature.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(const std::filesystem::path& path,
                                                           const Settings& settings,
                                                           const Target& target);
  // Does the same for a file that has already been imported. `path` locates the tokenizer's files.
  // The model shares whichever of `shared_weights` it needs.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(
      const std::filesystem::path& path, Graph graph, const Settings& settings,
      const Target& target, const WeightStore::Weights* shared_weights = nullptr);
  // Does the same for a graph that has no file.
  static absl::StatusOr<std::shared_ptr<const Model>> FromGraph(
      Graph graph, const Settings& settings, const Target& host, SpecialTokens tokens = {},
      const WeightStore::Weights* shared_weights = nullptr);

  Model(Plan plan, Signature signature, StateSpec state, int64_t max_rows)
      : plan_(std::move(plan)),
        signature_(std::move(signature)),
        state_(std::move(state)),
        max_rows_(max_rows) {}

  const Plan& plan() const { return plan_; }
  const Signature& signature() const { return signature_; }
  const StateSpec& state() const { return state_; }
  int64_t max_rows() const { return max_rows_; }

  // Returns the item's tensor for one of the plan's inputs. An item that lacks the hidden inputs is
  // a whole sequence.
  const Tensor& InputOf(const Item& item, size_t input) const {
    return input < item.size() ? item[input] : state_.inputs[input - item.size()].value;
  }

  // Returns how many rows the item adds to a minibatch. For a sequence, that is its length. State
  // does not count.
  int64_t Rows(const Item& item) const;

  struct ReplyEstimate {
    int64_t padded_bytes = 0;  // The reply takes at least this. It is 0 for a small request.
    int64_t result_bytes = 0;  // The results take about this, without their padding.
  };
  // Estimates the size of these outputs from the items' shapes. An output whose size depends on the
  // data may be left out.
  ReplyEstimate EstimateReply(absl::Span<const Item> items,
                              absl::Span<const OutputRequest> outputs) const;

  // Refuses an item that is longer than the model allows. `name` is the item's, for the error.
  absl::Status CheckLength(const Item& item, std::string_view name) const;

  // Infers the types and shapes of this item's outputs, without computing them.
  absl::StatusOr<std::vector<ValueInfo>> InferOutputs(const Item& item) const;

 private:
  const Plan plan_;
  const Signature signature_;
  const StateSpec state_;
  const int64_t max_rows_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_MODEL_H_

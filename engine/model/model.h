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

namespace ragtime {

// One run's worth of inputs: a tensor for each of the model's inputs, in order.
using Item = std::vector<Tensor>;

// A loaded model. Immutable, and shared by all threads.
class Model {
 public:
  // Import, validate, rewrite, lower, place, prepare, plan.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(const std::filesystem::path& path,
                                                           const Settings& settings,
                                                           const Target& target);
  // The same for a file that has been imported.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(const std::filesystem::path& path,
                                                           Graph graph, const Settings& settings,
                                                           const Target& target);
  static absl::StatusOr<std::shared_ptr<const Model>> FromGraph(Graph graph,
                                                                const Settings& settings,
                                                                const Target& host,
                                                                SpecialTokens tokens = {});

  Model(Plan plan, Signature signature, int64_t max_rows)
      : plan_(std::move(plan)), signature_(std::move(signature)), max_rows_(max_rows) {}

  const Plan& plan() const { return plan_; }
  const Signature& signature() const { return signature_; }
  int64_t max_rows() const { return max_rows_; }

  // What an item counts for in a minibatch's budget: for a sequence, its length.
  int64_t Rows(const Item& item) const;

  // The bytes that these outputs will take at least, once padded, going by the longest item's
  // shapes. It is 0 where shapes cannot tell, and for requests too small to be worth the look.
  int64_t EstimateReplyBytes(absl::Span<const Item> items,
                             absl::Span<const OutputRequest> outputs) const;

  // Refuses an item that is longer than the model allows. `name` is the item's, for the error.
  absl::Status CheckLength(const Item& item, std::string_view name) const;

  // What the shape rules say about this item's outputs, without computing them.
  absl::StatusOr<std::vector<ValueInfo>> InferOutputs(const Item& item) const;

 private:
  const Plan plan_;
  const Signature signature_;
  const int64_t max_rows_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_MODEL_H_

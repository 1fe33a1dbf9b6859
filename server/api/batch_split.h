// How the tensors of a ModelInfer become items, and how the items' results become tensors again.

#ifndef RAGTIME_SERVER_API_BATCH_SPLIT_H_
#define RAGTIME_SERVER_API_BATCH_SPLIT_H_

#include <memory>
#include <string_view>
#include <vector>

#include "engine/model/model.h"
#include "engine/model/padded_output.h"
#include "server/repository/config_signature.h"

namespace ragtime {

// The extra input in which a request may give the length of each row.
inline constexpr std::string_view kLengthsInput = "ragtime.lengths";

// One request's batch, divided into items. `Make` takes the first of these ways that applies:
//
// 1. The request has kLengthsInput. Each row is an item, cut to its length.
// 2. The model has the setting lengths_from. Each row is an item, cut where its mask ends.
// 3. The configuration has a max_batch_size, and the model can run row by row. Each row is an item.
// 4. The whole batch is one item.
//
// Outputs are numbered as in the ConfigSignature.
class BatchSplit {
 public:
  struct Traits {
    int64_t inferences;               // How many the statistics count for the request.
    bool of_sequences = false;        // As in Request.
    bool pads_outputs = true;         // If false, the request's padding_value is not used.
    bool always_sends_masks = false;  // If false, the reply has only the masks that were asked for.
  };

  // Whether the request asks for one of the first two ways. `lengths` may be absent.
  static bool CutsRows(const Model& model, const Tensor& lengths);

  // `tensors` have passed the CheckInputs of `config_signature`, which must outlive the result.
  static absl::StatusOr<std::unique_ptr<BatchSplit>> Make(const Model& model,
                                                          const ConfigSignature& config_signature,
                                                          Item tensors, const Tensor& lengths,
                                                          int64_t max_items);
  virtual ~BatchSplit() = default;

  const Traits& traits() const { return traits_; }
  std::vector<Item> TakeItems() { return std::move(items_); }

  // Fails unless the reply can have a mask for this output, which the request calls `mask_name`.
  virtual absl::Status CheckHasMask(int output, std::string_view mask_name) const = 0;

  // Joins the items' results for one output. `expects_padding` says that the request asked for the
  // output's mask, or gave it a padding value.
  virtual absl::StatusOr<PaddedOutput> Join(int output, std::vector<Tensor> results,
                                            bool expects_padding) const = 0;

 protected:
  BatchSplit(const ConfigSignature& config_signature, std::vector<Item> items, Traits traits)
      : config_signature_(config_signature), items_(std::move(items)), traits_(traits) {}

  const ConfigSignature& config_signature() const { return config_signature_; }
  const TensorSpec& spec(int output) const { return config_signature_.signature().outputs[output]; }

 private:
  const ConfigSignature& config_signature_;
  std::vector<Item> items_;
  const Traits traits_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_BATCH_SPLIT_H_

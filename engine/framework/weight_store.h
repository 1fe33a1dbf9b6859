#ifndef RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_
#define RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Allocates all the weights that one model keeps, in its subgraphs too, and charges them to its
// budget. Equal constants that take the same form are held once. The constants that it is given may
// be deferred (see deferred.h). It is not thread-safe: one thread uses it during a load.
class WeightStore {
 public:
  // A key is the tensors that were prepared, and a name for the format that they were given.
  using Key = std::pair<std::vector<const Tensor*>, std::string>;
  // Copies one row of a matrix to `to`. Many threads may call it at once.
  using RowReader = std::function<void(int64_t row, std::byte* to)>;

  // Prepared weights, by a text that says what they were made from, and how.
  using Weights = std::map<std::string, Tensor>;

  // The budget may be null. So may `shared`, which has the weights of another model from the same
  // files, and must outlive the store.
  explicit WeightStore(std::shared_ptr<MemoryBudget> budget, const Weights* shared = nullptr)
      : budget_(std::move(budget)), shared_(shared) {}

  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

  // Lays the next `bytes` of prepared weights side by side, in huge pages.
  void Reserve(int64_t bytes) { arena_ = Arena(bytes); }

  // Allocates a tensor and has it filled, once for each key. The key's tensors have their data
  // while `fill` runs.
  absl::StatusOr<Tensor> Prepare(const Key& key, DType dtype, Shape shape,
                                 absl::FunctionRef<void(Tensor&)> fill);
  // Does the same, but `fill` reads the key's tensors itself, a block at a time.
  absl::StatusOr<Tensor> PrepareInBlocks(const Key& key, DType dtype, Shape shape,
                                         absl::FunctionRef<absl::Status(Tensor&)> fill);
  // Does the same as Prepare, but `make` allocates the tensor, perhaps on a device.
  absl::StatusOr<Tensor> Share(const Key& key, absl::FunctionRef<absl::StatusOr<Tensor>()> make);

  // Returns a constant in the form that it has, with its data.
  absl::StatusOr<Tensor> Keep(const Tensor& constant);

  // These two let a tied embedding be held once. An operator that has packed a matrix offers to
  // read its rows back. One that looks up rows asks for a reader, which works once Finish has run.
  void OfferRows(const Tensor& matrix, RowReader reader);
  std::shared_ptr<const RowReader> RequestRows(const Tensor& matrix);

  // Ends the load, and returns the weights that the model's plans hold, but for the shared ones.
  absl::StatusOr<Weights> Finish();

 private:
  struct Request {
    Tensor matrix;
    std::shared_ptr<RowReader> reader;
  };

  absl::StatusOr<RowReader> KeepRows(const Tensor& matrix);
  absl::StatusOr<Tensor> Once(const std::string& identity,
                              absl::FunctionRef<absl::StatusOr<Tensor>()> make);

  const std::shared_ptr<MemoryBudget> budget_;
  const Weights* const shared_;
  Arena arena_;
  // The keys of these maps are identities, as IdentityOf gives them.
  Weights held_;
  std::map<std::string, RowReader> offers_;
  std::map<std::string, Request> requests_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_WEIGHT_STORE_H_

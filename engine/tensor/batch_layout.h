// Minibatch layouts, and the ragged values that follow them.

#ifndef RAGTIME_ENGINE_TENSOR_BATCH_LAYOUT_H_
#define RAGTIME_ENGINE_TENSOR_BATCH_LAYOUT_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

class Decoding;
class StepTimer;
class Stragglers;

// The items that run together, with the request that owns each.
class BatchLayout {
 public:
  struct Item {
    // Returns the item that stands for this one in a subgraph or a nested layout.
    Item Inner() const { return {owner, "", iterations, stragglers, timer}; }
    bool abandoned() const { return owner != nullptr && owner->abandoned(); }

    std::shared_ptr<MemoryBudget> owner;  // The budget of its request; null for no limit.
    std::string name;                     // For errors, such as "sequence 2". May be empty.
    // How many iterations the Loop nodes around this item have run. Null outside any Loop.
    std::shared_ptr<int64_t> iterations;
    Stragglers* stragglers = nullptr;  // Those of its minibatch. Null if no Loop need give way.
    StepTimer* timer = nullptr;        // That of its minibatch. Null unless it is profiled.
    Decoding* decoding = nullptr;      // Null unless it is a step of a generation.
    bool idle = false;
  };

  BatchLayout() = default;
  explicit BatchLayout(std::vector<Item> items)
      : items_(std::move(items)), statuses_(items_.size()) {}

  void Add(Item item) {
    items_.push_back(std::move(item));
    statuses_.emplace_back();
  }

  int size() const { return static_cast<int>(items_.size()); }
  const Item& item(int i) const { return items_[i]; }

  void CountIterations(int i) {
    if (items_[i].iterations == nullptr) items_[i].iterations = std::make_shared<int64_t>();
  }

  // An item that failed is skipped from then on. Threads may fail different items at once.
  void Fail(int i, absl::Status status) { statuses_[i] = std::move(status); }
  void FailUnlessOk(int i, const absl::Status& status) { statuses_[i].Update(status); }
  // An idle item sits out the step that is running, since its request needs nothing from it.
  void SetIdle(int i, bool idle) { items_[i].idle = idle; }
  bool live(int i) const { return statuses_[i].ok() && !items_[i].idle; }
  const absl::Status& status(int i) const { return statuses_[i]; }
  std::vector<int> LiveItems() const;

 private:
  std::vector<Item> items_;
  std::vector<absl::Status> statuses_;
};

// A value that has a layout: one tensor for each item, each of its own shape, back to back in one
// buffer. The tensor of an item that failed, or was idle, may be absent.
using Ragged = std::vector<Tensor>;

// Allocates a ragged value for the live items. Each item's tensor is first charged to its request's
// budget, and the item fails if the budget is exceeded.
Ragged AllocateRagged(BatchLayout& layout, DType dtype, absl::FunctionRef<Shape(int item)> shape_of,
                      Allocator& memory);

// Copies the live items' tensors, from wherever they are, into one ragged value. Strings get a
// buffer for each item, with their records in it.
Ragged Pack(BatchLayout& layout, const Ragged& scattered, Arena& arena);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_BATCH_LAYOUT_H_

#ifndef RAGTIME_ENGINE_FRAMEWORK_OP_CONTEXT_H_
#define RAGTIME_ENGINE_FRAMEWORK_OP_CONTEXT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/framework/parallel.h"
#include "engine/graph/value_info.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

class Decoding;

using TensorRefs = absl::Span<const Tensor* const>;  // An input that is left out is null.

ValueInfoList InfosOf(TensorRefs tensors);

// The memory and the threads that a computation may use. Thread-safe.
class Workspace {
 public:
  Workspace(Arena& arena, const std::shared_ptr<MemoryBudget>& budget, Parallel& parallel)
      : arena_(arena), budget_(budget), parallel_(parallel) {}

  // Allocates scratch space. Its size may depend on the threads and on the other items, so it does
  // not count towards the request's limit. The arena still charges it to the server's memory.
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) {
    return Tensor::Allocate(dtype, std::move(shape), arena_);
  }

  // Allocates an output whose shape is known only after running, within the request's limit.
  absl::StatusOr<Tensor> AllocateOutput(DType dtype, Shape shape) {
    return Tensor::Allocate(dtype, std::move(shape), arena_, budget_);
  }

  // Does the same for strings, which an operator returns in place of the output that it was given.
  absl::StatusOr<Tensor> AllocateStrings(Shape shape, StringSource source) {
    return MakeStrings(std::move(shape), source, arena_, budget_);
  }

  Parallel& parallel() { return parallel_; }

 private:
  Arena& arena_;
  const std::shared_ptr<MemoryBudget>& budget_;
  Parallel& parallel_;
};

// The inputs, outputs, memory and threads of one call of an operator.
class OpContext : public Workspace {
 public:
  OpContext(TensorRefs inputs, absl::Span<Tensor> outputs, Workspace workspace,
            Decoding* decoding = nullptr)
      : Workspace(workspace), inputs_(inputs), outputs_(outputs), decoding_(decoding) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i] != nullptr; }
  const Tensor& input(int i) const { return *inputs_[i]; }
  ValueInfoList InputInfos() const { return InfosOf(inputs_); }

  int output_count() const { return static_cast<int>(outputs_.size()); }
  Tensor& output(int i = 0) { return outputs_[i]; }

  // It is null unless the item is a step of a generation, and the call is not row-wise.
  Decoding* decoding() const { return decoding_; }

 private:
  TensorRefs inputs_;
  absl::Span<Tensor> outputs_;
  Decoding* decoding_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_OP_CONTEXT_H_

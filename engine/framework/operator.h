// The interface that every operator implements. An operator sees plain tensors, one item's at a
// time, and knows nothing of minibatch layouts.

#ifndef RAGTIME_ENGINE_FRAMEWORK_OPERATOR_H_
#define RAGTIME_ENGINE_FRAMEWORK_OPERATOR_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "engine/framework/op_context.h"
#include "engine/framework/weight_store.h"
#include "engine/graph/value_info.h"

namespace ragtime {

// The pairs of dimensions that a node needs to be equal. A shape rule cannot refuse a dimension
// while it is a symbol, so validation uses these to give the symbol its size.
struct DimConstraints {
  void Equal(const Dim& a, const Dim& b) { equal.emplace_back(a, b); }

  std::vector<std::pair<Dim, Dim>> equal;
};

// Describes how a node is computed, for `ragtime-server --check`.
struct KernelInfo {
  std::string_view kernel;  // It is empty for a plain C++ loop.
  Dim multiply_adds = 0;    // Only matrix multiplications and the like set this.
};

// One node, with its attributes read and its types checked. After Prepare it is immutable, and
// many threads use it at once. Most operators need only Infer and Compute.
class Operator {
 public:
  // Resize's roi has this many.
  static constexpr int64_t kMostFloatsInRule = 2 * int64_t{kMaxRank};

  virtual ~Operator() = default;

  virtual DType OutputType(ValueInfos in, int /*output*/) const { return in[0].dtype; }

  // The shape rule: fills in the outputs' shapes, and refuses inputs that cannot be right. It runs
  // at load, on symbols, and then for each item, on numbers. Every input has a rank. A size that
  // is still unknown at run time means "known after running": Compute allocates that output.
  // It must not read the values of more than kMostFloatsInRule floats in one input.
  virtual absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const = 0;

  // Fills the outputs, given inputs that Infer accepted. Not called if all outputs are empty. The
  // result's bits may depend on the inputs alone, not on how loops are shared among threads.
  virtual absl::Status Compute(OpContext& context) const = 0;

  // Whether the only output is input 0 under another shape. Compute is then never called.
  virtual bool Aliases() const { return false; }
  // Whether that holds for these shapes of input 0 and of the output. The executor saves the copy
  // if it holds for all the items.
  virtual bool AliasesFor(Ints /*input*/, Ints /*output*/) const { return Aliases(); }

  // Whether this input may belong to an item while the others belong to the sequences that
  // ToSequence has made of it. Each of those then sees the item's tensor.
  virtual bool IsSharedBySequences(int /*input*/) const { return false; }

  // Lets one call serve many items. Call the last `RowRank` axes of each input that is not a
  // constant a row. By returning a rank, an operator promises that each row of its outputs comes
  // from the same row of those inputs, with the same bits wherever that row lies.
  virtual std::optional<int> RowRank(ValueInfos /*in*/) const { return std::nullopt; }

  // Turns constant inputs into the form that the kernel reads. Returns the inputs that it no longer
  // needs: from then on they are left out, and can be freed. Weights may be deferred, so their
  // elements must be read through the store.
  virtual absl::StatusOr<std::vector<int>> Prepare(ValueInfos /*in*/, WeightStore& /*store*/) {
    return std::vector<int>();
  }

  // Whether the inputs that Prepare returned stay in place, as tensors that have a type and a shape
  // but no data.
  virtual bool NeedsShapesOfPreparedInputs() const { return false; }

  // Lets validation fix a dimension that the file leaves dynamic. It is called with inputs that
  // Infer accepted.
  virtual void ConstrainDims(ValueInfos /*in*/, DimConstraints& /*constraints*/) const {}

  virtual KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const { return {}; }

  // The last two functions let validation follow dimensions through a model's shape arithmetic. An
  // operator that only copies the elements of an input says so in ForwardsElements. Any other
  // operator may compute its output's elements in SymbolicValues.
  virtual bool ForwardsElements(int input) const { return Aliases() && input == 0; }
  virtual std::vector<Dim> SymbolicValues(ValueInfos /*in*/, Ints /*output_shape*/) const {
    return {};
  }
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_OPERATOR_H_

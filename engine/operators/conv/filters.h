// The sizes of a convolution's weights, and the choice of when to pack them.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_FILTERS_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_FILTERS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/framework/op_context.h"
#include "engine/framework/weight_store.h"
#include "kernels/panels/tiles.h"

namespace ragtime::ops {

// The weights of a convolution, seen as the right side of one GEMM for each group. The [k, n]
// matrix of a matrix multiplication is one group of n filters over k channels, with an empty
// kernel.
struct Filters {
  int64_t taps() const { return CountElements(kernel); }
  int64_t depth() const { return taps() * channels; }
  int64_t columns() const { return groups * filters; }
  bool is_narrow() const { return format != kernels::FloatFormat::kFp32; }
  bool depthwise() const { return groups > 1 && channels == 1 && kernel.size() < 3; }

  int64_t groups;
  int64_t channels;  // The number of input channels in each group.
  int64_t filters;   // The number of output channels in each group.
  Shape kernel;
  // Whether the weights as given have a filter in each column, as only a matrix can.
  bool in_columns = false;
  // The packed weights. A copy of the tensor would make all threads share its reference count.
  const Tensor* packed = nullptr;
  kernels::FloatFormat format = kernels::FloatFormat::kFp32;  // Of packed floats.
};

// Packs a node's weights once at load if they are constants, and otherwise for each call.
class FilterPacker {
 public:
  // Writes the packed weights into a tensor of 32-bit words, which starts as zeros.
  using Pack = absl::FunctionRef<void(Tensor& packed)>;

  // The packed weights are made from the node's `inputs`. Nodes share them if they have the same
  // tensors there, and the same name for their `format`.
  FilterPacker(std::string format, std::vector<int> inputs)
      : format_(std::move(format)), inputs_(std::move(inputs)) {}

  // Whether all of those inputs that are present are constants.
  bool AreConstant(ValueInfos in) const;
  bool CanPackAtLoad(ValueInfos in) const;

  // Returns the inputs that are no longer needed, as Operator::Prepare does.
  absl::StatusOr<std::vector<int>> PackAtLoad(ValueInfos in, const Filters& filters, int64_t words,
                                              Pack pack, WeightStore& store);
  // Does the same, but `pack` reads the weights itself, a block at a time.
  absl::StatusOr<std::vector<int>> PackInBlocks(ValueInfos in, const Filters& filters,
                                                int64_t words,
                                                absl::FunctionRef<absl::Status(Tensor&)> pack,
                                                WeightStore& store);
  // Returns what PackAtLoad made, or null if it was not called.
  const Tensor* packed() const { return packed_.present() ? &packed_ : nullptr; }
  static absl::StatusOr<Tensor> PackForOneCall(int64_t words, Pack pack, Workspace& workspace);

  // Returns the shape of the input kWeights, even after PackAtLoad has let that input go.
  const Dims& WeightShape(ValueInfos in) const;

 private:
  WeightStore::Key KeyOf(ValueInfos in, const Filters& filters) const;

  std::string format_;
  std::vector<int> inputs_;
  Dims weight_shape_;
  Tensor packed_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_FILTERS_H_

// What all convolutions share: their attributes, their shape rule, and when they pack weights.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_

#include <string>
#include <vector>

#include "engine/framework/batched_operator.h"
#include "engine/operators/conv/geometry.h"
#include "engine/operators/conv/pixels.h"
#include "engine/operators/matmul/epilogue.h"

namespace ragtime::ops {

// With the attribute `transposed`, the weights are a matrix as ragtime.Linear's are, and each row
// of the input is a pixel by itself.
class Convolution : public BatchedOperator {
 public:
  // Pack reads the inputs `packs`. Nodes share the result if those, and the `form`, are the same.
  Convolution(NodeReader& node, Geometry::Kind kind, std::string form,
              std::vector<int> packs = {kWeights, kBias});

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const final;
  bool CanBatch(ValueInfos in) const final;
  int64_t RowsToFill(ValueInfos in) const override;
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) final;
  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const final;

 protected:
  struct Filters {
    int64_t taps() const { return CountElements(kernel); }
    int64_t depth() const { return taps() * channels; }
    int64_t columns() const { return groups * filters; }
    bool depthwise() const { return groups > 1 && channels == 1 && kernel.size() < 3; }

    int64_t groups;
    int64_t channels;  // Of the input, in each group.
    int64_t filters;   // Channels of the output, in each group.
    Shape kernel;
    bool in_columns;                 // Whether the weights as given have a filter in each column.
    const Tensor* packed = nullptr;  // A copy would make all threads share its count of owners.
  };

  // In words of four bytes.
  virtual int64_t PackedSize(const Filters& filters) const = 0;
  // `packed` starts as zeros.
  virtual void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const = 0;
  virtual absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                           Workspace& workspace) const = 0;

  Filters FiltersOf(ValueInfos in) const;
  // Before the residual, which may broadcast it.
  Shape SumsShape(const Filters& filters, const Tensor& x) const;
  // Has `compute` fill the items' outputs, in order. Items that are adjacent in memory share a
  // call.
  absl::Status ForEachPixels(const Filters& filters, absl::Span<OpContext> items,
                             absl::FunctionRef<absl::Status(Pixels&)> compute) const;

  const kernels::Isa isa_;
  const Geometry geometry_;
  const Epilogue epilogue_;

 private:
  // Describes one item's result before the residual and the activation.
  struct ItemSums {
    Shape shape;
    kernels::Windows windows;
    int64_t rows = 0;  // There is a row for each output pixel.
    // Whether adding the residual takes broadcasting, which the kernels cannot do.
    bool needs_broadcast = false;
  };

  ItemSums SumsOf(const Filters& filters, OpContext& item) const;
  // Makes one matrix of items[0], which `first` describes, and of the items after it, for as long
  // as they are adjacent in memory and need no broadcast.
  Pixels JoinLeadingItems(const Filters& filters, absl::Span<OpContext> items,
                          const ItemSums& first) const;
  // Computes one item's sums into a scratch tensor, and then applies the residual and activation.
  absl::Status ComputeThenBroadcast(OpContext& item, const ItemSums& sums,
                                    absl::FunctionRef<absl::Status(Pixels&)> compute) const;

  // As Conv has them.
  Dims WeightShape(ValueInfos in) const;
  std::pair<Dim, Dim> InputAndOutputChannels(DimSpan weights) const;
  void Fill(ValueInfos in, Tensor& packed) const;

  const bool spreads_;
  const int64_t groups_;
  const std::optional<int64_t> matrix_transposed_;
  const std::string form_;
  const std::vector<int> packs_;
  Dims prepared_shape_;
  Tensor packed_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_

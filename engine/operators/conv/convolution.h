// The base class of all convolutions, which has their attributes and their shape rule.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_

#include <utility>
#include <vector>

#include "engine/framework/batched_operator.h"
#include "engine/operators/conv/filters.h"
#include "engine/operators/conv/geometry.h"
#include "engine/operators/conv/pixels.h"
#include "engine/operators/matmul/epilogue.h"

namespace ragtime::ops {

class Convolution : public BatchedOperator {
 public:
  Convolution(NodeReader& node, Geometry::Kind kind, FilterPacker packer);

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const final;
  bool CanBatch(ValueInfos in) const final { return packer_.AreConstant(in); }
  int64_t RowsToFill(ValueInfos in) const final;
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) final;
  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const final;

 protected:
  // Returns the columns of a group's GEMM if that follows Filters::format, and otherwise 0.
  virtual int64_t FloatColumns(const Filters& /*filters*/) const { return 0; }
  // Returns the size of the packed weights, in 32-bit words.
  virtual int64_t PackedSize(const Filters& filters) const = 0;
  // Packs the weights into `packed`, which starts as zeros.
  virtual void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const = 0;
  // Fills the items' outputs. `filters` has the packed weights.
  virtual absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                           Workspace& workspace) const = 0;

  Filters FiltersOf(ValueInfos in) const;
  // Returns the result's shape before the residual is added, which may broadcast it.
  Shape SumsShape(const Filters& filters, const Tensor& x) const;
  // Calls ops::ForEachPixels with this convolution's geometry and epilogue.
  absl::Status ForEachPixels(const Filters& filters, absl::Span<OpContext> items,
                             absl::FunctionRef<absl::Status(Pixels&)> compute) const;

  const kernels::Isa isa_;
  const Geometry geometry_;
  const Epilogue epilogue_;

 private:
  std::pair<Dim, Dim> InputAndOutputChannels(DimSpan weights) const;

  const bool is_conv_transpose_;
  const int64_t groups_;
  FilterPacker packer_;
  kernels::FloatFormat format_ = kernels::FloatFormat::kFp32;  // Prepare may narrow this.
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_CONVOLUTION_H_

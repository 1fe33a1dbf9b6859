// What convolutions, and products with constant weights, share if their numbers are narrower than
// floats: they encode patches as words, and scale the sums afterwards.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROW_CONVOLUTION_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROW_CONVOLUTION_H_

#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/blocks.h"
#include "kernels/quantized/epilogue.h"
#include "kernels/quantized/packed_gemm.h"

namespace ragtime::ops {

class NarrowConvolution : public Convolution {
 public:
  NarrowConvolution(NodeReader& node, kernels::Element element, const std::string& form,
                    std::vector<int> packs);

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  KernelInfo Describe(ValueInfos in, ValueInfos out) const override;

 protected:
  // Rows of one item, and some of the columns.
  struct Sums {
    const Pixels::Part& part;
    int64_t row;
    int64_t column;
    kernels::Matrix<const int32_t> values;
  };

  // For one group.
  virtual kernels::PackedGemm ProductOf(const Filters& filters) const = 0;
  virtual int64_t WeightsSize(const Filters& filters) const {
    return filters.groups * ProductOf(filters).size();
  }
  virtual void PackFilter(const Filters& filters, ValueInfos in, int64_t filter,
                          uint32_t* weights) const = 0;
  // One group's channels of a pixel that lies in the padding. They start as zeros.
  virtual void FillPadding(const Filters& /*filters*/, const OpContext& /*call*/,
                           absl::Span<std::byte> /*pixel*/) const {}
  virtual void Encode(const kernels::PackedGemm& product, const OpContext& context,
                      kernels::Matrix<const std::byte> patches, uint32_t* words) const = 0;
  // The one term of an item's rows, if its patches can serve as their words.
  virtual std::optional<uint32_t> OnlyTerm(const kernels::PackedGemm& /*product*/,
                                           const OpContext& /*call*/) const {
    return std::nullopt;
  }
  // How a tile can finish the sums of a block from a column on, if it can. As they come, this and
  // Finish make floats.
  virtual std::optional<kernels::WordScaling> ScalingOf(const Filters& filters,
                                                        const Pixels& pixels, const Block& block,
                                                        int64_t column) const;
  virtual void Finish(const Filters& filters, const Pixels& pixels, const Sums& sums) const;
  virtual absl::Status Convolve(const Filters& filters, Pixels& pixels, Workspace& workspace) const;

  // The filters of one group, and where their packed form starts.
  template <typename T>
  std::pair<kernels::FilterBank<T>, uint32_t*> GroupOf(const Filters& filters, ValueInfos in,
                                                       int64_t filter, uint32_t* weights) const {
    const int64_t group = filter / filters.filters;
    kernels::FilterBank<T> bank = {
        in[kWeights].tensor->data<T>() + group * filters.filters * filters.depth(), filters.taps(),
        filters.channels};
    if (filters.in_columns) bank = {bank.data, 1, filters.channels, 1, filters.filters};
    return {bank, weights + group * ProductOf(filters).size()};
  }
  static const uint32_t* WeightsOf(const Filters& filters);
  kernels::Finish FinishOf(const Filters& filters, int64_t column) const;

  const kernels::WordTile& tile_;

 private:
  static int64_t PatchStride(const Filters& filters, const Pixels::Part& part);
  // Into the block's scratch space.
  kernels::Matrix<const std::byte> Gather(const Filters& filters, const Pixels::Part& part,
                                          int64_t begin, int64_t end, const Block& block) const;
  kernels::WordRows EncodedRows(const Filters& filters, const Pixels& pixels,
                                const kernels::PackedGemm& product, const Block& block) const;
  kernels::WordRows PatchesAsRows(const Filters& filters, const Pixels& pixels,
                                  const kernels::PackedGemm& product, const Block& block) const;
  int64_t PackedSize(const Filters& filters) const final;
  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const final;
  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const final;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_NARROW_CONVOLUTION_H_

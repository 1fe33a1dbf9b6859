// The base class of the inverted residual blocks, in FP32 and in int8.
//
// A block is a 1x1 convolution that expands the channels, a depthwise one, and a 1x1 one that
// projects them back. Either 1x1 may be left out. An image goes through all three in bands of
// lines, so that the expanded activations never leave L2. The bits are those of the three separate
// nodes.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_BANDED_BLOCK_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_BANDED_BLOCK_H_

#include "engine/operators/conv/geometry.h"

namespace ragtime::ops {

class BandedBlock : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const final;
  absl::Status Compute(OpContext& context) const final;

 protected:
  // The weights of the 1x1 convolutions are these inputs. Their first two axes are [n, k].
  BandedBlock(NodeReader& node, int expansion_weights, int projection_weights);

  Dim MultiplyAdds(ValueInfos in, ValueInfos out) const;

  // Returns the 32-bit words of scratch space that the three functions below need, for bands whose
  // windows are at most these.
  virtual int64_t ScratchSize(const kernels::Windows& /*band*/) const { return 0; }
  virtual void Expand(const void* x, int64_t pixels, void* to, uint32_t* scratch) const = 0;
  virtual void Convolve(const void* x, const kernels::Windows& band, void* to,
                        uint32_t* scratch) const = 0;
  // Fills the output's pixels from `first` on.
  virtual void Project(const void* x, int64_t first, int64_t pixels, OpContext& context,
                       uint32_t* scratch) const = 0;

  const kernels::Isa isa_;
  const Shape kernel_;
  const bool expands_, projects_;
  const int64_t channels_;  // Those of the depthwise convolution.
  const int64_t inputs_, outputs_;

 private:
  struct Room;

  void RunBand(OpContext& context, kernels::Windows windows, int64_t line, int64_t count,
               Room& room) const;
  const std::byte* ExpandLines(const Tensor& x, int64_t begin, int64_t end, Room& room) const;

  const Geometry geometry_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_BANDED_BLOCK_H_

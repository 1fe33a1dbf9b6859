// The operators in this folder are NHWC: they take and return [N, ..., C], and are registered as
// "ragtime.NAME". ChannelsFirst wraps one in transposes to make ONNX's NCHW operator, for the few
// nodes that MoveChannelsLast does not convert.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_

#include <memory>

#include "engine/framework/define.h"

namespace ragtime::ops {

class ChannelsFirstBase : public Operator {
 public:
  explicit ChannelsFirstBase(std::unique_ptr<Operator> inner) : inner_(std::move(inner)) {}

  DType OutputType(ValueInfos in, int output) const override {
    return inner_->OutputType(in, output);
  }
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override;
  absl::Status Compute(OpContext& context) const override;
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    return inner_->Prepare(in, store);
  }
  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    inner_->ConstrainDims(Moved(in), constraints);
  }
  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return inner_->Describe(Moved(in), Moved(out));
  }

 private:
  // Returns a copy in which the first value is NHWC.
  static ValueInfoList Moved(ValueInfos infos);

  const std::unique_ptr<Operator> inner_;
};

template <typename Op>
class ChannelsFirst : public ChannelsFirstBase {
 public:
  explicit ChannelsFirst(NodeReader& node) : ChannelsFirstBase(Make<Op>(node)) {}
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_

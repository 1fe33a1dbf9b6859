// The operators in this folder take and return [N, ..., C], and are registered as "ragtime.NAME".
// This makes one into ONNX's own, for the few nodes that MoveChannelsLast does not get to.

#ifndef RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_
#define RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_

#include <memory>

#include "engine/framework/define.h"

namespace ragtime::ops {

class ChannelsFirstBase : public Operator {
 public:
  explicit ChannelsFirstBase(std::unique_ptr<Operator> inner) : inner_(std::move(inner)) {}

  DType OutputType(Facts in, int output) const override { return inner_->OutputType(in, output); }
  absl::Status Infer(Facts in, absl::Span<Fact> out) const override;
  absl::Status Compute(Call& call) const override;
  absl::StatusOr<std::vector<int>> Prepare(Facts in, WeightStore& store) override {
    return inner_->Prepare(in, store);
  }
  void Demand(Facts in, Demands& demands) const override { inner_->Demand(Moved(in), demands); }
  Work Describe(Facts in, Facts out) const override {
    return inner_->Describe(Moved(in), Moved(out));
  }

 private:
  // With the channels of the first one last.
  static FactList Moved(Facts facts);

  const std::unique_ptr<Operator> inner_;
};

template <typename Op>
class ChannelsFirst : public ChannelsFirstBase {
 public:
  explicit ChannelsFirst(NodeReader& node) : ChannelsFirstBase(Make<Op>(node)) {}
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_CONV_CHANNELS_FIRST_H_

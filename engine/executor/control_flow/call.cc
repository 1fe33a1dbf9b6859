#include "engine/executor/subplan.h"
#include "engine/framework/define.h"

namespace ragtime::ops {

// Runs the plan of another model, as a step of an ensemble.
class Call : public ControlFlow {
 public:
  explicit Call(NodeReader& node) : callee_(node.Require<std::shared_ptr<const Subplan>>("plan")) {}

  DType OutputType(ValueInfos /*in*/, int output) const override {
    return plan().info(plan().outputs()[output]).dtype;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(Check(in));
    std::ranges::move(callee_->Infer(in), out.begin());
    return absl::OkStatus();
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    for (size_t i = 0; i < in.size(); ++i) {
      const Dims& taken = plan().info(plan().inputs()[i]).shape;
      for (size_t axis = 0; axis < taken.size(); ++axis) {
        if (taken[axis].is_number()) constraints.Equal(in[i].shape[axis], taken[axis]);
      }
    }
  }

  Outputs Run(BatchLayout& layout, const Operands& inputs, size_t count,
              absl::Span<const Needs> needs, Arena& arena, Parallel& parallel) const override {
    for (const int item : layout.LiveItems())
      layout.FailUnlessOk(item, Check(InfosOf(TensorsOf(inputs, item))));
    const std::vector<int> items = layout.LiveItems();
    Outputs outputs(count, Ragged(layout.size()));
    if (items.empty()) return outputs;
    const std::vector<Ragged> results = callee_->Run(
        layout, items, arena, parallel,
        [&](int item, int input) -> const Tensor& { return *inputs[input].Of(item); }, needs);
    for (size_t j = 0; j < count; ++j) {
      for (size_t i = 0; i < items.size(); ++i) outputs[j][items[i]] = results[j][i];
      outputs[j] = Pack(layout, outputs[j], arena);
    }
    return outputs;
  }

 private:
  const Plan& plan() const { return *callee_->plan; }

  // A plan relies on the types and the fixed sizes of its inputs.
  absl::Status Check(ValueInfos in) const {
    for (size_t i = 0; i < in.size(); ++i) {
      const ValueInfo& taken = plan().info(plan().inputs()[i]);
      if (in[i].dtype == taken.dtype && (!taken.has_rank || MayEqual(in[i].shape, taken.shape)))
        continue;
      return Invalid("its input {:?} gets {}, but takes {}", plan().name(plan().inputs()[i]),
                     in[i].ToString(), taken.ToString());
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Subplan> callee_;
};

std::unique_ptr<Operator> MakeCall(NodeReader& node) { return Make<Call>(node); }

}  // namespace ragtime::ops

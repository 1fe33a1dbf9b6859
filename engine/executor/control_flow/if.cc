#include <array>

#include "engine/executor/subplan.h"
#include "engine/framework/axes.h"
#include "engine/framework/define.h"

namespace ragtime::ops {

// The items that take one branch run it together.
class If : public ControlFlow {
 public:
  explicit If(NodeReader& node)
      : branches_{node.Require<std::shared_ptr<const Subplan>>("else_branch"),
                  node.Require<std::shared_ptr<const Subplan>>("then_branch")} {
    if (!branches_[0]->plan.ok() && !branches_[1]->plan.ok())
      node.Fail(branches_[1]->plan.status());
    for (int i = 0; i < node.output_count() && branches_[0]->plan.ok() && branches_[1]->plan.ok();
         ++i) {
      if (TypeIn(0, i) != TypeIn(1, i))
        node.Fail(Invalid("output {} is {} in one branch, and {} in the other", i,
                          DTypeName(TypeIn(1, i)), DTypeName(TypeIn(0, i))));
    }
  }

  DType OutputType(ValueInfos /*in*/, int output) const override {
    return TypeIn(branches_[0]->plan.ok() ? 0 : 1, output);
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    std::vector<std::vector<ValueInfo>> results;
    for (const auto& branch : branches_) {
      if (branch->plan.ok()) results.push_back(branch->Infer(in));
    }
    for (size_t i = 0; i < out.size(); ++i) {
      const ValueInfo &a = results.front()[i], &b = results.back()[i];
      out[i].has_rank = a.has_rank && b.has_rank && a.rank() == b.rank();
      for (int axis = 0; out[i].has_rank && axis < a.rank(); ++axis) {
        const uint8_t sources = a.shape[axis].sources() | b.shape[axis].sources();
        out[i].shape.push_back(a.shape[axis] == b.shape[axis]
                                   ? a.shape[axis]
                                   : Dim::Unknown(sources != 0 ? sources : uint8_t{Dim::kData}));
      }
    }
    return CheckScalar(in[0], "the condition");
  }

  Outputs Run(BatchLayout& layout, const Operands& inputs, size_t count,
              absl::Span<const Needs> needs, Arena& arena, Parallel& parallel) const override {
    std::array<std::vector<int>, 2> takers;
    for (const int item : layout.LiveItems()) {
      const Tensor& condition = *inputs[0].Of(item);
      layout.FailUnlessOk(item, CheckScalar(ValueInfo::Of(condition), "the condition"));
      if (layout.live(item))
        layout.FailUnlessOk(item, branches_[condition.IntAt(0)]->plan.status());
      if (layout.live(item)) takers[condition.IntAt(0)].push_back(item);
    }
    Outputs outputs(count, Ragged(layout.size()));
    for (const int branch : {0, 1}) {
      if (takers[branch].empty()) continue;
      const std::vector<Ragged> results = branches_[branch]->Run(
          layout, takers[branch], arena, parallel,
          [&](int item, int input) -> const Tensor& { return *inputs[input].Of(item); }, needs);
      for (size_t j = 0; j < count; ++j) {
        for (size_t i = 0; i < takers[branch].size(); ++i)
          outputs[j][takers[branch][i]] = results[j][i];
      }
    }
    for (Ragged& output : outputs) output = Pack(layout, output, arena);
    return outputs;
  }

 private:
  DType TypeIn(int branch, int output) const {
    const Plan& plan = *branches_[branch]->plan;
    return plan.info(plan.outputs()[output]).dtype;
  }

  const std::array<std::shared_ptr<const Subplan>, 2> branches_;
};

std::unique_ptr<Operator> MakeIf(NodeReader& node) { return Make<If>(node); }

}  // namespace ragtime::ops

#include "engine/operators/matmul/epilogue.h"

#include "kernels/f32/elementwise.h"

namespace ragtime::ops {

Epilogue::Epilogue(NodeReader& node) : isa_(node.isa()) {
  const std::optional<int64_t> function =
      node.internal() ? node.Find<int64_t>("activation") : std::nullopt;
  if (!function) return;
  activation_ = {static_cast<kernels::UnaryFunction>(*function), node.Require<float>("alpha"),
                 node.Require<float>("beta")};
}

absl::Status Epilogue::Infer(DimSpan sums, Facts in, Fact& out) {
  RAGTIME_ASSIGN_OR_RETURN(out.shape, Broadcast(sums, in[kResidual].shape));
  return absl::OkStatus();
}

bool Epilogue::Matches(Call& call, int64_t sums) {
  return !call.has_input(kResidual) ||
         (call.input(kResidual).size() == sums && call.output().size() == sums);
}

kernels::Activation Epilogue::Activation(const Call& call) const {
  kernels::Activation activation = activation_;
  if (call.has_input(kSlopes)) activation.slopes = call.input(kSlopes).data<float>();
  return activation;
}

void Epilogue::Apply(Call& call, const Tensor& sums) const {
  const Shape& full = call.output().shape();
  const float* from = sums.data<float>();
  float* y = call.output().mutable_data<float>();
  if (call.has_input(kResidual)) {
    const Tensor& residual = call.input(kResidual);
    Walk(full, {BroadcastStrides(sums.shape(), full.size()),
                BroadcastStrides(residual.shape(), full.size())})
        .Visit([&](const Walk::Run& run) {
          kernels::Binary(isa_, kernels::BinaryFunction::kAdd, from + run.offsets[0], run.steps[0],
                          residual.data<float>() + run.offsets[1], run.steps[1], y + run.position,
                          run.count);
        });
    from = y;
  }
  const int64_t rows = call.output().size() / full.back();
  kernels::Activate(isa_, Activation(call), {from, rows, full.back()}, {y, rows, full.back()});
}

}  // namespace ragtime::ops

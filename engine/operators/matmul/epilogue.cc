#include "engine/operators/matmul/epilogue.h"

#include "kernels/f32/elementwise.h"

namespace ragtime::ops {

Epilogue::Epilogue(NodeReader& node) : isa_(node.isa()) {
  if (!node.internal()) return;
  activation_ = node.Find<kernels::Activation>(kActivation).value_or(kernels::Activation());
}

absl::Status Epilogue::Infer(DimSpan sums, ValueInfos in, ValueInfo& out) {
  RAGTIME_ASSIGN_OR_RETURN(out.shape, Broadcast(sums, in[kResidual].shape));
  return absl::OkStatus();
}

bool Epilogue::Matches(OpContext& context, int64_t sums) {
  return !context.has_input(kResidual) ||
         (context.input(kResidual).size() == sums && context.output().size() == sums);
}

kernels::Activation Epilogue::Activation(const OpContext& context) const {
  kernels::Activation activation = activation_;
  if (context.has_input(kSlopes)) activation.slopes = context.input(kSlopes).data<float>();
  return activation;
}

void Epilogue::Apply(OpContext& context, const Tensor& sums) const {
  const Shape& full = context.output().shape();
  const float* from = sums.data<float>();
  float* y = context.output().mutable_data<float>();
  if (context.has_input(kResidual)) {
    const Tensor& residual = context.input(kResidual);
    Walk(full, {BroadcastStrides(sums.shape(), full.size()),
                BroadcastStrides(residual.shape(), full.size())})
        .Visit([&](const Walk::Run& run) {
          kernels::Binary(isa_, kernels::BinaryFunction::kAdd, from + run.offsets[0], run.steps[0],
                          residual.data<float>() + run.offsets[1], run.steps[1], y + run.position,
                          run.count);
        });
    from = y;
  }
  const int64_t rows = context.output().size() / full.back();
  kernels::Activate(isa_, Activation(context), {from, rows, full.back()}, {y, rows, full.back()});
}

}  // namespace ragtime::ops

// The epilogue that FuseProducts adds to a matrix multiplication or a convolution: activation(sums
// + residual).

#ifndef RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_
#define RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_

#include "engine/framework/define.h"
#include "engine/framework/fused.h"
#include "kernels/f32/activation.h"

namespace ragtime::ops {

class Epilogue {
 public:
  explicit Epilogue(NodeReader& node);

  // Infers the output's shape from that of the sums, which the residual may broadcast.
  static absl::Status Infer(DimSpan sums, ValueInfos in, ValueInfo& out);

  // Whether the residual, if there is one, has exactly one element for each of the sums. The shapes
  // at load seldom prove that.
  static bool Matches(OpContext& context, int64_t sums);

  // These give a kernel its arguments, if Matches holds.
  static const float* Residual(const OpContext& context) {
    return context.has_input(kResidual) ? context.input(kResidual).data<float>() : nullptr;
  }
  kernels::Activation Activation(const OpContext& context) const;
  const kernels::Activation& activation() const { return activation_; }  // It has no PRelu slopes.

  // Applies the epilogue in separate passes, with the bits that a kernel gives. `sums` may be the
  // output.
  void Apply(OpContext& context, const Tensor& sums) const;

 private:
  const kernels::Isa isa_;
  kernels::Activation activation_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_

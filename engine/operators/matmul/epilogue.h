// What FuseProducts adds to a product or a convolution: activation(sums + residual).

#ifndef RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_
#define RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_

#include "engine/framework/define.h"
#include "engine/framework/fused.h"
#include "kernels/f32/activation.h"

namespace ragtime::ops {

class Epilogue {
 public:
  explicit Epilogue(NodeReader& node);

  // The output's shape, given that of the sums.
  static absl::Status Infer(DimSpan sums, ValueInfos in, ValueInfo& out);

  // Whether the residual, if there is one, has an element for each of the sums. Shapes at load
  // seldom prove it.
  static bool Matches(OpContext& context, int64_t sums);

  // For a kernel, where the residual matches.
  static const float* Residual(const OpContext& context) {
    return context.has_input(kResidual) ? context.input(kResidual).data<float>() : nullptr;
  }
  kernels::Activation Activation(const OpContext& context) const;
  const kernels::Activation& activation() const { return activation_; }  // Without its slopes.

  // The same operations one after another, with the same bits. `sums` may be the output.
  void Apply(OpContext& context, const Tensor& sums) const;

 private:
  const kernels::Isa isa_;
  kernels::Activation activation_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_MATMUL_EPILOGUE_H_

#include "engine/operators/conv/channels_first.h"

#include "engine/operators/shape/transposing.h"

namespace ragtime::ops {

absl::Status ChannelsFirstBase::Infer(Facts in, absl::Span<Fact> out) const {
  if (in[0].rank() < 2)
    return Invalid("its input has shape {}, and no channels", ToString(in[0].shape));
  RAGTIME_RETURN_IF_ERROR(inner_->Infer(Moved(in), out));
  for (Fact& fact : out)
    fact.shape = Permuted(fact.shape, InverseOrder(ChannelsLastOrder(fact.rank())));
  return absl::OkStatus();
}

absl::Status ChannelsFirstBase::Compute(Call& call) const {
  const Shape order = ChannelsLastOrder(call.input(0).rank());
  const auto twin = [&](const Tensor& tensor) {
    return call.Allocate(tensor.dtype(), Permuted(tensor.shape(), order));
  };
  RAGTIME_ASSIGN_OR_RETURN(Tensor x, twin(call.input(0)));
  TransposeInto(call.input(0), order, x);
  std::vector<const Tensor*> inputs = {&x};
  for (int i = 1; i < call.input_count(); ++i)
    inputs.push_back(call.has_input(i) ? &call.input(i) : nullptr);
  std::vector<Tensor> outputs(call.output_count());
  for (int i = 0; i < call.output_count(); ++i) {
    RAGTIME_ASSIGN_OR_RETURN(outputs[i], twin(call.output(i)));
  }
  Call inner(inputs, absl::MakeSpan(outputs), call);
  RAGTIME_RETURN_IF_ERROR(inner_->Compute(inner));
  for (int i = 0; i < call.output_count(); ++i)
    TransposeInto(outputs[i], InverseOrder(order), call.output(i));
  return absl::OkStatus();
}

FactList ChannelsFirstBase::Moved(Facts facts) {
  FactList moved(facts.begin(), facts.end());
  moved[0].shape = Permuted(facts[0].shape, ChannelsLastOrder(facts[0].rank()));
  moved[0].tensor = nullptr;
  return moved;
}

}  // namespace ragtime::ops

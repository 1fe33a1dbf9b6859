#include "engine/operators/conv/channels_first.h"

#include "engine/operators/shape/transposing.h"

namespace ragtime::ops {

absl::Status ChannelsFirstBase::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  if (in[0].rank() < 2)
    return Invalid("its input has shape {}, and no channels", ToString(in[0].shape));
  RAGTIME_RETURN_IF_ERROR(inner_->Infer(Moved(in), out));
  for (ValueInfo& info : out)
    info.shape = Permuted(info.shape, InverseOrder(ChannelsLastOrder(info.rank())));
  return absl::OkStatus();
}

absl::Status ChannelsFirstBase::Compute(OpContext& context) const {
  const Shape order = ChannelsLastOrder(context.input(0).rank());
  const auto allocate_nhwc = [&](const Tensor& tensor) {
    return context.Allocate(tensor.dtype(), Permuted(tensor.shape(), order));
  };
  RAGTIME_ASSIGN_OR_RETURN(Tensor x, allocate_nhwc(context.input(0)));
  TransposeInto(context.parallel(), context.input(0), order, x);
  std::vector<const Tensor*> inputs = {&x};
  for (int i = 1; i < context.input_count(); ++i)
    inputs.push_back(context.has_input(i) ? &context.input(i) : nullptr);
  std::vector<Tensor> outputs(context.output_count());
  for (int i = 0; i < context.output_count(); ++i) {
    RAGTIME_ASSIGN_OR_RETURN(outputs[i], allocate_nhwc(context.output(i)));
  }
  OpContext inner(inputs, absl::MakeSpan(outputs), context);
  RAGTIME_RETURN_IF_ERROR(inner_->Compute(inner));
  for (int i = 0; i < context.output_count(); ++i)
    TransposeInto(context.parallel(), outputs[i], InverseOrder(order), context.output(i));
  return absl::OkStatus();
}

ValueInfoList ChannelsFirstBase::Moved(ValueInfos infos) {
  ValueInfoList moved(infos.begin(), infos.end());
  moved[0].shape = Permuted(infos[0].shape, ChannelsLastOrder(infos[0].rank()));
  moved[0].tensor = nullptr;
  return moved;
}

}  // namespace ragtime::ops

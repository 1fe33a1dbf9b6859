#include "engine/operators/opencl/define.h"

#include <algorithm>

namespace ragtime::ops::cl {

KernelInfo DeviceOperator::Describe(ValueInfos in, ValueInfos out) const {
  return {kernel_, rule_->Describe(WithAbsorbed(in), out).multiply_adds};
}

absl::StatusOr<std::vector<int>> DeviceOperator::Prepare(ValueInfos in, WeightStore& store) {
  RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<opencl::Stream> stream, device_->BorrowStream());
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<int> absorbed, Absorb(*stream, in, store));
  for (int i = 0; i < std::ssize(in); ++i) {
    if (!in[i].is_constant() || in[i].dtype != DType::kFloat32) continue;
    if (std::ranges::count(absorbed, i) > 0) {
      absorbed_[i] = {.dtype = in[i].dtype, .shape = in[i].shape};
      continue;
    }
    const DType stored_as = NeedsFloats(i) ? DType::kFloat32 : dtype_;
    RAGTIME_ASSIGN_OR_RETURN(constants_[i], ShareConstant(*stream, in[i], stored_as, store));
  }
  RAGTIME_RETURN_IF_ERROR(Launch(*stream, {}));
  return absorbed;
}

absl::StatusOr<Tensor> DeviceOperator::ShareConstant(opencl::Stream& stream,
                                                     const ValueInfo& constant, DType dtype,
                                                     WeightStore& store) {
  const WeightStore::Key key = {{constant.tensor},
                                fmt::format("on the device, in {}", DTypeName(dtype))};
  return store.Share(key, [&] { return UploadConstant(stream, *constant.tensor, dtype); });
}

Tensor DeviceOperator::Operand(const OpContext& context, int i) const {
  if (const auto constant = constants_.find(i); constant != constants_.end())
    return constant->second;
  return context.has_input(i) ? context.input(i) : Tensor();
}

opencl::Memory DeviceOperator::InputMemory(absl::Span<OpContext> items, int i) const {
  return items.empty() ? nullptr : MemoryOf(Operand(items[0], i));
}

opencl::Memory DeviceOperator::OutputMemory(absl::Span<OpContext> items) {
  return items.empty() ? nullptr : MemoryOf(items[0].output());
}

ValueInfoList DeviceOperator::WithAbsorbed(ValueInfos in) const {
  ValueInfoList all(in.begin(), in.end());
  for (const auto& [i, info] : absorbed_) all[i] = info;
  return all;
}

}  // namespace ragtime::ops::cl

// The header for a file that defines operators for OpenCL. Such a file ends with a factory function
// for each operator, which a row of the table in device_registry.cc names.

#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_

#include <map>
#include <memory>
#include <vector>

#include "engine/framework/define.h"
#include "engine/framework/on_device.h"
#include "engine/operators/opencl/device_registry.h"
#include "engine/operators/opencl/memory.h"

namespace ragtime::ops::cl {

// Takes its shape rule from the CPU's operator, and has its floats, constants too, on the device.
// A constructor that fails leaves the node to the CPU.
class DeviceOperator : public OnDevice {
 public:
  // `kernel` is a name for people.
  DeviceOperator(Parts& parts, std::string_view kernel)
      : device_(parts.target.device),
        dtype_(parts.target.precision),
        rule_(std::move(parts.rule)),
        kernel_(kernel) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return dtype_; }
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return rule_->Infer(WithAbsorbed(in), out);
  }
  bool AliasesFor(Ints input, Ints output) const override {
    return rule_->AliasesFor(input, output);
  }
  KernelInfo Describe(ValueInfos in, ValueInfos out) const override;

  // Uploads the constants, and compiles the kernel by launching it on no items.
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) final;

 protected:
  // How the device stores this model's numbers.
  DType dtype() const { return dtype_; }
  opencl::Storage storage() const { return StorageOf(dtype_); }

  const Operator& rule() const { return *rule_; }

  // Uploads a constant as it is, unless another node has done so.
  static absl::StatusOr<Tensor> ShareConstant(opencl::Stream& stream, const ValueInfo& constant,
                                              DType dtype, WeightStore& store);

  // Uploads the constants that the operator wants in a form of its own, and returns which they are.
  virtual absl::StatusOr<std::vector<int>> Absorb(opencl::Stream& /*stream*/, ValueInfos /*in*/,
                                                  WeightStore& /*store*/) {
    return std::vector<int>();
  }

  // An input as it is on the device. It is absent if it is left out.
  Tensor Operand(const OpContext& context, int i) const;
  // The buffer that an input, or the output, has for all the items. Null if there are none.
  opencl::Memory InputMemory(absl::Span<OpContext> items, int i) const;
  static opencl::Memory OutputMemory(absl::Span<OpContext> items);

 private:
  ValueInfoList WithAbsorbed(ValueInfos in) const;

  const std::shared_ptr<opencl::Device> device_;
  const DType dtype_;
  const std::unique_ptr<Operator> rule_;
  const std::string_view kernel_;
  std::map<int, Tensor> constants_;
  std::map<int, ValueInfo> absorbed_;
};

}  // namespace ragtime::ops::cl

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_

// The header for a file that defines operators for OpenCL. Such a file ends with one line for each,
//   template Factory Make<Pool>;
// which the table in device_registry.cc refers to.

#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_

#include <map>
#include <memory>
#include <vector>

#include "engine/framework/batched_operator.h"
#include "engine/framework/define.h"
#include "engine/operators/opencl/memory.h"

namespace ragtime::ops::cl {

// What an operator is made from. `rule` is the CPU's operator for the same node.
struct Parts {
  NodeReader& node;
  const Target& target;
  std::unique_ptr<Operator> rule;
};

using Factory = std::unique_ptr<Operator>(NodeReader&, const Target&, std::unique_ptr<Operator>);

template <typename Op>
std::unique_ptr<Operator> Make(NodeReader& node, const Target& target,
                               std::unique_ptr<Operator> rule) {
  return std::make_unique<Op>(Parts{node, target, std::move(rule)});
}

// Takes its shape rule from the CPU's operator, and has its floats, constants too, on the device.
// A constructor that fails leaves the node to the CPU.
class DeviceOperator : public OnDevice {
 public:
  // `kernel` is a name for people.
  DeviceOperator(Parts& parts, std::string_view kernel)
      : memory_(parts.target), rule_(std::move(parts.rule)), kernel_(kernel) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return memory_.dtype(); }
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return rule_->Infer(WithAbsorbed(in), out);
  }
  bool AliasesFor(Ints shape) const override { return rule_->AliasesFor(shape); }
  KernelInfo Describe(ValueInfos in, ValueInfos out) const override;
  Allocator* memory() const override { return &memory_; }

  // Uploads the constants, and compiles the kernel by launching it on no items.
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) final;
  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& /*workspace*/) const final {
    return Launch(items);
  }

 protected:
  virtual absl::Status Launch(absl::Span<OpContext> items) const = 0;
  // For the constants that it uploads in a form of its own, which it returns.
  virtual absl::StatusOr<std::vector<int>> Absorb(ValueInfos /*in*/, WeightStore& /*store*/) {
    return std::vector<int>();
  }

  // An input as it is on the device. It is absent if it is left out.
  Tensor Operand(const OpContext& context, int i) const;
  // The buffer that an input, or the output, has for all the items. Null if there are none.
  opencl::Memory InputMemory(absl::Span<OpContext> items, int i) const;
  static opencl::Memory OutputMemory(absl::Span<OpContext> items);

  mutable DeviceMemory memory_;

 private:
  ValueInfoList WithAbsorbed(ValueInfos in) const;

  const std::unique_ptr<Operator> rule_;
  const std::string_view kernel_;
  std::map<int, Tensor> constants_;
  std::map<int, ValueInfo> absorbed_;
};

}  // namespace ragtime::ops::cl

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_DEFINE_H_

// Gather, from an embedding or from a value on the device. Its indices are on the host.

#include "kernels/opencl/gather.h"

#include "engine/framework/deferred.h"
#include "engine/operators/index/lookup.h"
#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

class Gather : public DeviceOperator {
 public:
  explicit Gather(Parts& parts)
      : DeviceOperator(parts, "gather"), axis_(parts.node.Int("axis", 0)) {
    const ValueInfo& data = parts.node.input(0).info;
    // A table passes through a buffer of floats on its way to the device.
    if (data.is_constant() && data.tensor->byte_size() > parts.target.device->info().buffer_bytes)
      parts.node.Fail(Unsupported("its table is larger than a buffer"));
  }

  bool ForwardsElements(int input) const override { return input == 0; }
  bool NeedsShapesOfPreparedInputs() const override { return true; }

  absl::Status CheckItem(OpContext& context) const override { return Indices(context).status(); }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    const auto data_of = [&](const OpContext& context) {
      return table_.present() ? table_ : Operand(context, 0);
    };
    opencl::Gather gather = {.storage = storage(), .output = OutputMemory(items)};
    std::vector<Tensor> indices;
    for (OpContext& context : items) {
      const Tensor data = data_of(context);
      RAGTIME_ASSIGN_OR_RETURN(indices.emplace_back(), Indices(context));
      gather.input = MemoryOf(data);
      gather.items.push_back(
          {AxisOf(data.shape(), AxisIn(data, axis_)),
           OffsetOf(data),
           {indices.back().data<int64_t>(), static_cast<size_t>(indices.back().size())}});
    }
    return gather.Run(stream);
  }

 private:
  // The host keeps no copy of a large table.
  absl::StatusOr<std::vector<int>> Absorb(opencl::Stream& stream, ValueInfos in,
                                          WeightStore& store) override {
    if (!in[0].is_constant() || !IsWorthDeferring(in[0].dtype, in[0].tensor->shape()))
      return std::vector<int>();
    RAGTIME_ASSIGN_OR_RETURN(table_, ShareConstant(stream, in[0], dtype(), store));
    return std::vector<int>{0};
  }

  absl::StatusOr<Tensor> Indices(OpContext& context) const {
    return static_cast<const Lookup&>(rule()).CheckedIndices(context,
                                                             AxisIn(context.input(0), axis_));
  }

  const int64_t axis_;
  Tensor table_;
};

}  // namespace

std::unique_ptr<Operator> MakeGather(Parts& parts) { return std::make_unique<Gather>(parts); }

}  // namespace ragtime::ops::cl

#include "engine/operators/elementwise/elementwise.h"

#include <algorithm>

namespace ragtime::ops {

absl::Status Elementwise::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  for (const ValueInfo& input : in) {
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, Broadcast(out[0].shape, input.shape));
  }
  return absl::OkStatus();
}

// A row takes in every axis from the first one along which any constant input varies.
std::optional<int> Elementwise::RowRank(ValueInfos in) const {
  int rank = 0;
  for (const ValueInfo& input : in) {
    if (!input.is_constant()) continue;
    const auto* varying = std::ranges::find_if(input.shape, [](const Dim& d) { return d != 1; });
    rank = std::max(rank, static_cast<int>(input.shape.end() - varying));
  }
  return rank;
}

void Elementwise::ForEachRun(OpContext& context, std::initializer_list<const Tensor*> operands,
                             Walk::Visitor visit) {
  const Shape& shape = context.output().shape();
  std::array<Strides, Walk::kMaxOperands> strides;
  strides.fill(Strides(shape.size()));
  std::ranges::transform(operands, strides.begin(), [&](const Tensor* operand) {
    return BroadcastStrides(operand->shape(), shape.size());
  });
  const Walk walk(shape, {strides[0], strides[1], strides[2]});
  context.parallel().For(walk.size(), 1,
                         [&](int64_t begin, int64_t end) { walk.Visit(begin, end, visit); });
}

std::vector<Dim> Elementwise::ZipSymbolicValues(
    ValueInfos in, Ints shape, absl::FunctionRef<Dim(const Dim&, const Dim&)> function) {
  const std::optional<Dims> a = in[0].Elements();
  const std::optional<Dims> b = in[1].Elements();
  std::vector<Dim> symbolic_values;
  if (in.size() != 2 || !a || !b || CountElements(shape) == 0) return symbolic_values;
  const auto strides = [&](int i) { return BroadcastStrides(*in[i].StaticShape(), shape.size()); };
  Walk(shape, {strides(0), strides(1)}).Visit([&](const Walk::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      symbolic_values.push_back(function((*a)[run.offsets[0] + i * run.steps[0]],
                                         (*b)[run.offsets[1] + i * run.steps[1]]));
    }
  });
  return symbolic_values;
}

}  // namespace ragtime::ops

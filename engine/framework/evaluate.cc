#include "engine/framework/evaluate.h"

#include <algorithm>
#include <numeric>

#include "absl/synchronization/mutex.h"
#include "base/status.h"
#include "engine/framework/batched_operator.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// Shape arithmetic works on lists no longer than a few shapes.
constexpr int64_t kMaxSymbolicValues = 2 * int64_t{kMaxRank};

// A bound on what one evaluation may take of a larger budget. Passing the bound does not mean that
// memory is short.
class Allowance final : public MemoryBudget {
 public:
  Allowance(int64_t limit, std::shared_ptr<MemoryBudget> budget)
      : MemoryBudget(limit), charge_(std::move(budget)) {}

 private:
  absl::Status Take(int64_t bytes) override {
    const absl::MutexLock lock(&mutex_);
    const absl::Status allowed = MemoryBudget::Take(bytes);
    if (!allowed.ok()) return {allowed.code(), allowed.message()};
    absl::Status charged = charge_.Resize(used());
    if (!charged.ok()) MemoryBudget::GiveBack(bytes);
    return charged;
  }

  void GiveBack(int64_t bytes) override {
    const absl::MutexLock lock(&mutex_);
    MemoryBudget::GiveBack(bytes);
    charge_.Resize(used()).IgnoreError();  // Shrinking never fails.
  }

  absl::Mutex mutex_;
  Charge charge_ ABSL_GUARDED_BY(mutex_);
};

bool IsSmallList(const ValueInfo& info) {
  const Dim count = NumElements(info.shape);
  return (kIndices | kBools).Has(info.dtype) && info.StaticShape() &&
         count.number() <= kMaxSymbolicValues;
}

ValueInfoList TypedOutputs(const Operator& op, ValueInfos in, int output_count) {
  ValueInfoList out(output_count);
  for (int i = 0; i < output_count; ++i) out[i].dtype = op.OutputType(in, i);
  return out;
}

// Sets the outputs' minibatch layout. Outputs that leave a nested layout also get its number of
// sequences.
void FollowLayout(const Operator& op, ValueInfos in, absl::Span<ValueInfo> out, Symbols& symbols) {
  BatchLayoutId layout = kNoLayout;
  for (const ValueInfo& input : in) layout = std::max(layout, input.layout);
  const auto* rebatch = dynamic_cast<const RebatchOp*>(&op);
  if (rebatch != nullptr && rebatch->kind() == RebatchOp::Kind::kOpens) {
    layout = symbols.AddNestedLayout(in[0].has_rank ? in[0].shape[0] : symbols.Fresh(Dim::kData));
  } else if (rebatch != nullptr && rebatch->kind() == RebatchOp::Kind::kLeaves) {
    for (ValueInfo& info : out) {
      if (info.has_rank) info.shape[0] = symbols.SequencesIn(layout);
    }
    layout = kInputsLayout;
  }
  for (ValueInfo& info : out) info.layout = layout;
}

// Follows symbolic values through an operator that only copies elements. It numbers the input
// elements, runs `op` on those numbers, and sees where each one lands.
void FollowForwardedValues(const Operator& op, ValueInfos in, absl::Span<ValueInfo> out) {
  std::vector<Dim> elements;
  std::vector<Tensor> stand_ins(in.size());
  std::vector<const Tensor*> inputs(in.size());
  for (int i = 0; i < std::ssize(in); ++i) {
    if (!in[i].present()) continue;
    if (!IsSmallList(in[i])) return;
    if (op.ForwardsElements(i)) {
      const Dims moved = *in[i].Elements();
      std::vector<int64_t> positions(moved.size());
      std::iota(positions.begin(), positions.end(), std::ssize(elements));
      elements.insert(elements.end(), moved.begin(), moved.end());
      stand_ins[i] = Tensor::Of<int64_t>(*in[i].StaticShape(), positions);
    } else if (std::optional<Tensor> argument = TensorFromSymbolicValues(in[i])) {
      stand_ins[i] = *std::move(argument);
    } else {
      return;
    }
    inputs[i] = &stand_ins[i];
  }
  if (elements.empty()) return;
  const auto results = Evaluate(op, inputs, static_cast<int>(out.size()), 1 << 20);
  for (size_t i = 0; results.ok() && i < out.size(); ++i) {
    const Tensor& positions = (*results)[i];
    for (int64_t j = 0; j < positions.size(); ++j) {
      out[i].symbolic_values.push_back(elements[positions.IntAt(j)]);
    }
  }
}

}  // namespace

absl::StatusOr<ValueInfoList> InferValueInfos(const Operator& op, ValueInfos in, int output_count,
                                              Symbols& symbols) {
  ValueInfoList out = TypedOutputs(op, in, output_count);
  if (!std::ranges::all_of(in, &ValueInfo::has_rank)) {
    for (ValueInfo& info : out) info.has_rank = false;
    FollowLayout(op, in, absl::MakeSpan(out), symbols);
    return out;
  }
  RAGTIME_RETURN_IF_ERROR(op.Infer(in, absl::MakeSpan(out)));
  for (ValueInfo& info : out) {
    if (info.rank() > kMaxRank) info = {.dtype = info.dtype, .has_rank = false};
    for (Dim& size : info.shape) {
      if (!size.is_size()) size = symbols.Fresh(size.sources());
    }
  }
  FollowLayout(op, in, absl::MakeSpan(out), symbols);
  if (std::ranges::all_of(out, IsSmallList)) {
    out[0].symbolic_values = op.SymbolicValues(in, *out[0].StaticShape());
    if (out[0].symbolic_values.empty()) FollowForwardedValues(op, in, absl::MakeSpan(out));
  }
  return out;
}

absl::StatusOr<ValueInfoList> InferShapes(const Operator& op, TensorRefs inputs, int output_count) {
  const ValueInfoList in = InfosOf(inputs);
  ValueInfoList out = TypedOutputs(op, in, output_count);
  RAGTIME_RETURN_IF_ERROR(op.Infer(in, absl::MakeSpan(out)));
  if (!std::ranges::all_of(out, &ValueInfo::has_rank)) {
    return Invalid("a list of axes or sizes has more than {} entries", ValueInfo::kMaxList);
  }
  return out;
}

bool NeedsComputing(absl::Span<const Tensor> outputs) {
  return std::ranges::any_of(outputs, [](const Tensor& t) { return !t.present() || t.size() > 0; });
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Operator& op, TensorRefs inputs,
                                             int output_count, int64_t most_bytes,
                                             const std::shared_ptr<MemoryBudget>& budget) {
  RAGTIME_ASSIGN_OR_RETURN(const ValueInfoList infos, InferShapes(op, inputs, output_count));
  std::vector<Tensor> outputs(output_count);
  // The arena's budget covers the outputs and the scratch space alike.
  Arena heap = Arena().ChargingHeapTo(std::make_shared<Allowance>(most_bytes, budget));
  const std::shared_ptr<MemoryBudget> no_budget;
  Parallel serial;
  OpContext context(inputs, absl::MakeSpan(outputs), {heap, no_budget, serial});
  for (int i = 0; i < output_count; ++i) {
    const std::optional<Shape> shape = infos[i].StaticShape();
    if (!shape) continue;
    RAGTIME_RETURN_IF_ERROR(CheckShape(*shape));
    if (op.Aliases()) return std::vector{inputs[0]->Reshaped(*shape)};
    RAGTIME_ASSIGN_OR_RETURN(outputs[i], context.Allocate(infos[i].dtype, *shape));
  }
  if (NeedsComputing(outputs)) RAGTIME_RETURN_IF_ERROR(op.Compute(context));
  for (Tensor& output : outputs) {
    RAGTIME_ASSIGN_OR_RETURN(output, WithOwnStrings(output, heap));
  }
  return outputs;
}

std::optional<Tensor> TensorFromSymbolicValues(const ValueInfo& info) {
  const std::optional<Shape> shape = info.StaticShape();
  const std::optional<Shape> numbers = info.StaticElements();
  if (!shape || !numbers || !CheckShape(*shape).ok()) return std::nullopt;
  return Dispatch<kIndices | kBools>(info.dtype, [&]<typename T>(T) {
    const absl::InlinedVector<T, 8> values(numbers->begin(), numbers->end());
    return Tensor::Of<T>(*shape, values);
  });
}

}  // namespace ragtime

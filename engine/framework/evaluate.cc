#include "engine/framework/evaluate.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "engine/framework/batched_operator.h"

namespace ragtime {
namespace {

// Shape arithmetic works on lists no longer than a few shapes.
constexpr int64_t kMaxContents = 2 * int64_t{kMaxRank};

bool IsSmallList(const Fact& fact) {
  const Dim count = Product(fact.shape);
  return (kIndices | kBools).Has(fact.dtype) && fact.StaticShape() &&
         count.number() <= kMaxContents;
}

FactList TypedOutputs(const Operator& op, Facts in, int output_count) {
  FactList out(output_count);
  for (int i = 0; i < output_count; ++i) out[i].dtype = op.OutputType(in, i);
  return out;
}

// Gives the outputs their layout, and after a nested one their number of sequences.
void FollowLayout(const Operator& op, Facts in, absl::Span<Fact> out, Symbols& symbols) {
  LayoutId layout = kNoLayout;
  for (const Fact& input : in) layout = std::max(layout, input.layout);
  const auto* crossing = dynamic_cast<const Crossing*>(&op);
  if (crossing != nullptr && crossing->kind() == Crossing::Kind::kOpens) {
    layout = symbols.Nest(in[0].has_rank ? in[0].shape[0] : symbols.Fresh(Dim::kData));
  } else if (crossing != nullptr && crossing->kind() == Crossing::Kind::kLeaves) {
    for (Fact& fact : out) {
      if (fact.has_rank) fact.shape[0] = symbols.SequencesIn(layout);
    }
    layout = kInputsLayout;
  }
  for (Fact& fact : out) fact.layout = layout;
}

// Numbers the elements that `op` moves, runs it on those numbers, and sees where they land.
void FollowMovedContents(const Operator& op, Facts in, absl::Span<Fact> out) {
  std::vector<Dim> elements;
  std::vector<Tensor> stand_ins(in.size());
  std::vector<const Tensor*> inputs(in.size());
  for (int i = 0; i < std::ssize(in); ++i) {
    if (!in[i].present()) continue;
    if (!IsSmallList(in[i])) return;
    if (op.Moves(i)) {
      const Dims moved = *in[i].Elements();
      std::vector<int64_t> positions(moved.size());
      std::iota(positions.begin(), positions.end(), std::ssize(elements));
      elements.insert(elements.end(), moved.begin(), moved.end());
      stand_ins[i] = Tensor::Of<int64_t>(*in[i].StaticShape(), positions);
    } else if (std::optional<Tensor> argument = TensorFromContents(in[i])) {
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
      out[i].contents.push_back(elements[positions.IntAt(j)]);
    }
  }
}

}  // namespace

absl::StatusOr<FactList> InferFacts(const Operator& op, Facts in, int output_count,
                                    Symbols& symbols) {
  FactList out = TypedOutputs(op, in, output_count);
  if (!std::ranges::all_of(in, &Fact::has_rank)) {
    for (Fact& fact : out) fact.has_rank = false;
    FollowLayout(op, in, absl::MakeSpan(out), symbols);
    return out;
  }
  RAGTIME_RETURN_IF_ERROR(op.Infer(in, absl::MakeSpan(out)));
  for (Fact& fact : out) {
    if (fact.rank() > kMaxRank) fact = {.dtype = fact.dtype, .has_rank = false};
    for (Dim& size : fact.shape) {
      if (!size.is_size()) size = symbols.Fresh(size.sources());
    }
  }
  FollowLayout(op, in, absl::MakeSpan(out), symbols);
  if (std::ranges::all_of(out, IsSmallList)) {
    out[0].contents = op.Contents(in, *out[0].StaticShape());
    if (out[0].contents.empty()) FollowMovedContents(op, in, absl::MakeSpan(out));
  }
  return out;
}

absl::StatusOr<FactList> InferShapes(const Operator& op, TensorRefs inputs, int output_count) {
  const FactList in = FactsOf(inputs);
  FactList out = TypedOutputs(op, in, output_count);
  RAGTIME_RETURN_IF_ERROR(op.Infer(in, absl::MakeSpan(out)));
  if (!std::ranges::all_of(out, &Fact::has_rank)) {
    return Invalid("a list of axes or sizes has more than {} entries", Fact::kMaxList);
  }
  return out;
}

bool NeedsComputing(absl::Span<const Tensor> outputs) {
  return std::ranges::any_of(outputs, [](const Tensor& t) { return !t.present() || t.size() > 0; });
}

absl::StatusOr<std::vector<Tensor>> Evaluate(const Operator& op, TensorRefs inputs,
                                             int output_count, int64_t most_bytes) {
  RAGTIME_ASSIGN_OR_RETURN(const FactList facts, InferShapes(op, inputs, output_count));
  std::vector<Tensor> outputs(output_count);
  Arena heap;
  Parallel serial;
  const auto budget = std::make_shared<MemoryBudget>(most_bytes);
  Call call(inputs, absl::MakeSpan(outputs), {heap, budget, serial});
  for (int i = 0; i < output_count; ++i) {
    const std::optional<Shape> shape = facts[i].StaticShape();
    if (!shape) continue;
    RAGTIME_RETURN_IF_ERROR(CheckShape(*shape));
    if (op.Aliases()) return std::vector{inputs[0]->Reshaped(*shape)};
    RAGTIME_ASSIGN_OR_RETURN(outputs[i], call.Allocate(facts[i].dtype, *shape));
  }
  if (NeedsComputing(outputs)) RAGTIME_RETURN_IF_ERROR(op.Compute(call));
  return outputs;
}

std::optional<Tensor> TensorFromContents(const Fact& fact) {
  const std::optional<Shape> shape = fact.StaticShape();
  const std::optional<Shape> numbers = fact.StaticElements();
  if (!shape || !numbers || !CheckShape(*shape).ok()) return std::nullopt;
  return Dispatch<kIndices | kBools>(fact.dtype, [&]<typename T>(T) {
    const absl::InlinedVector<T, 8> values(numbers->begin(), numbers->end());
    return Tensor::Of<T>(*shape, values);
  });
}

}  // namespace ragtime

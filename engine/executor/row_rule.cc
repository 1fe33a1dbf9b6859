#include "engine/executor/row_rule.h"

#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/framework/fused.h"

namespace ragtime {
namespace {

// Whether the step is ragtime.Linear, at any precision.
bool IsLinear(std::string_view op) { return op.starts_with("ragtime.") && op.ends_with("Linear"); }

// Returns a list that old opsets give as an attribute, and new ones as an input, if it is known.
std::optional<Shape> ListOf(const Node& node, std::string_view attribute, const ValueInfo& input) {
  return input.present() ? input.StaticElements() : node.Get(attribute, Shape());
}

// Returns the axis of `to` that divides the elements, in row-major order, as `axis` of `from` does.
std::optional<int> MatchingAxis(Ints from, int axis, Ints to) {
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i] == from[axis] && CountElements(to, 0, i) == CountElements(from, 0, axis)) return i;
  }
  return std::nullopt;
}

}  // namespace

RowRule::RowRule(const Plan::Step& step, ValueInfos in) {
  if (step.device != Device::kCpu || step.layout >= kFirstNested) return;
  const Node node = {.op = step.op, .attributes = step.attributes};
  const int rank = in[0].rank();
  if (node.IsOneOf("Shape Size")) {
    SetUse(0, kOnlyShape);
  } else if (step.kernel->Aliases()) {
    SetUse(0, kSameRow);
    row_rank_ = 0;
  } else if (IsLinear(step.op)) {
    ForLinear(in);
  } else if (step.op == "ragtime.Attention") {
    ForAttention(node, in);
  } else if (step.op == "Gather") {
    // An embedding is row-wise too, but it goes on checking every index that a caller sends.
    ForGather(node, in);
  } else if (step.batch_mode == BatchMode::kRowWise) {
    ForRowWise(step, in);
  } else if (!in[0].has_rank) {
    return;
  } else if (step.op == "Slice") {
    ForSlice(node, in);
  } else if (step.op == "Transpose") {
    ForTranspose(node, rank);
  } else if (node.IsOneOf("Concat Split")) {
    KeepAxes(step.op == "Concat" ? in.size() : 1, rank, {node.Get<int64_t>("axis", 0)});
  }
}

void RowRule::SetUse(size_t input, Use use) {
  uses_.resize(std::max(uses_.size(), input + 1), kAllRows);
  uses_[input] = use;
}

void RowRule::ForLinear(ValueInfos in) {
  multiplies_ = true;
  row_rank_ = 1;
  SetUse(ops::kX, kSameRow);
  if (in[ops::kResidual].present()) SetUse(ops::kResidual, kSameRow);
}

void RowRule::ForRowWise(const Plan::Step& step, ValueInfos in) {
  row_rank_ = step.row_rank;
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i].present() && !in[i].is_constant()) SetUse(i, kSameRow);
  }
}

// A query needs its own row of the mask, and all the keys and values.
void RowRule::ForAttention(const Node& node, ValueInfos in) {
  constexpr int kQueries = 0;
  constexpr int kMask = 3;
  multiplies_ = true;
  const Shape output_axes = InverseOrder(node.Get("output_order", Shape()));
  InputAxes& axes = by_output_axis_[static_cast<int>(output_axes.end()[-2])];
  axes.resize(in.size());
  for (const auto& [input, name] : {std::pair(kQueries, "q_order"), {kMask, "mask_order"}}) {
    const Shape order = node.Get(name, Shape());
    if (order.size() < 2) continue;
    SetUse(input, kSameRow);
    axes[input] = order.end()[-2];
  }
}

void RowRule::ForTranspose(const Node& node, int rank) {
  SetUse(0, kSameRow);
  const Shape order = TransposeOrder(node.Get("perm", Shape()), rank);
  for (int axis = 0; axis < rank; ++axis) by_output_axis_[axis] = {order[axis]};
}

void RowRule::ForGather(const Node& node, ValueInfos in) {
  const std::optional<Shape> indices = in[1].StaticElements();
  if (indices != Shape{0} && indices != Shape{-1}) return;
  FixRow(in[0], node.Get<int64_t>("axis", 0), indices->front());
}

void RowRule::ForSlice(const Node& node, ValueInfos in) {
  const std::optional<Shape> starts = ListOf(node, "starts", in[1]);
  const std::optional<Shape> ends = ListOf(node, "ends", in[2]);
  std::optional<Shape> axes = ListOf(node, "axes", in[3]);
  const std::optional<Shape> strides = ListOf(node, "steps", in[4]);
  if (axes && axes->empty() && starts) {
    axes->resize(starts->size());
    std::iota(axes->begin(), axes->end(), 0);
  }
  if (!axes || axes->empty()) return;

  for (size_t i = 0; starts && ends && strides && i < axes->size(); ++i) {
    const bool is_first = (*starts)[i] == 0 && (*ends)[i] == 1;
    const bool is_last = (*starts)[i] == -1 && (*ends)[i] >= kMaxElements;
    const bool goes_forwards = strides->empty() || (*strides)[i] > 0;
    if ((is_first || is_last) && goes_forwards) FixRow(in[0], (*axes)[i], (*starts)[i]);
  }
  if (use(0) != kFixedRow) KeepAxes(1, in[0].rank(), *axes);
}

void RowRule::KeepAxes(size_t inputs, int rank, Ints changed) {
  uses_.assign(inputs, kSameRow);
  for (int axis = 0; axis < rank; ++axis) by_output_axis_[axis] = InputAxes(inputs, axis);
  for (const int64_t axis : changed) {
    by_output_axis_.erase(static_cast<int>(axis < 0 ? axis + rank : axis));
  }
}

// The last axis holds features, and a matrix multiplication cannot skip those.
void RowRule::FixRow(const ValueInfo& input, int64_t axis, int64_t index) {
  const absl::StatusOr<int> resolved = ResolveAxis(axis, input.rank());
  if (!resolved.ok() || *resolved == input.rank() - 1 || input.shape[*resolved] == 1) return;
  SetUse(0, kFixedRow);
  fixed_row_ = {*resolved, index};
}

std::optional<RowRule::InputAxes> RowRule::Follow(absl::Span<const Shape> inputs, Ints output,
                                                  int axis) const {
  if (row_rank_) return FollowLeadingAxes(inputs, output, axis);
  const auto found = by_output_axis_.find(axis);
  if (found == by_output_axis_.end()) return std::nullopt;
  InputAxes axes = found->second;
  axes.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_broadcast = axes[i] && inputs[i][*axes[i]] == 1;
    if (is_broadcast) axes[i].reset();
  }
  return axes;
}

std::optional<RowRule::InputAxes> RowRule::FollowLeadingAxes(absl::Span<const Shape> inputs,
                                                             Ints output, int axis) const {
  const auto leading_rank = [&](const Shape& shape) {
    return std::max(static_cast<int>(shape.size()) - *row_rank_, 0);
  };
  // The inputs' leading axes are broadcast together, so they line up at their ends.
  Shape leading;
  for (const Shape& input : inputs) {
    const int rank = leading_rank(input);
    if (rank > std::ssize(leading)) leading.insert(leading.begin(), rank - leading.size(), 1);
    for (int i = 0; i < rank; ++i) {
      if (input[i] != 1) leading.end()[i - rank] = input[i];
    }
  }
  const std::optional<int> match = MatchingAxis(output, axis, leading);
  if (!match) return std::nullopt;

  InputAxes axes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (use(i) != kSameRow) continue;
    const int own = *match + leading_rank(inputs[i]) - static_cast<int>(leading.size());
    if (own >= 0 && inputs[i][own] != 1) axes[i] = own;
    // A Linear adds a residual that must be broadcast in another way, which may round differently.
    if (!axes[i] && multiplies_) return std::nullopt;
  }
  return axes;
}

}  // namespace ragtime

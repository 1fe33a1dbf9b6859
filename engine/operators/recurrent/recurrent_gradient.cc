// ragtime.RecurrentGradient, which engine/gradients/nodes.h describes. The longest sequences come
// first, so those that have begun are always a prefix, and a step is one GEMM.

#include <algorithm>

#include "engine/framework/batched_operator.h"
#include "engine/framework/define.h"
#include "engine/gradients/nodes.h"
#include "engine/operators/recurrent/cell_gradient.h"
#include "engine/operators/recurrent/directions.h"
#include "engine/tensor/padding.h"

namespace ragtime::ops {

class RecurrentGradient : public BatchedOperator {
 public:
  using In = RecurrentGradientInput;

  explicit RecurrentGradient(NodeReader& node)
      : directions_(node, static_cast<CellOptions::Kind>(node.Require<int64_t>("gates")),
                    node.has_input(In::kP)) {
    node.Ignore("hidden_size");
  }

  // The forward node has checked the shapes of all but the gradients.
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    Dims states = in[In::kY].shape;
    const Dim width = states.back() * (directions_.count() * directions_.cells[0].kind);
    out[0].shape = {states[0], states[directions_.batch_first ? 1 : 2], width};
    states.erase(states.begin() + directions_.time_axis());
    out[1].shape = out[2].shape = states;
    for (const int i : {In::kOfY, In::kOfFinalH, In::kOfFinalC}) {
      if (in[i].present() && !MayEqual(in[i].shape, i == In::kOfY ? in[In::kY].shape : states))
        return Invalid("input {} does not have the shape of its output", i);
    }
    return absl::OkStatus();
  }

  bool CanBatch(ValueInfos in) const override {
    return in[In::kR].is_constant() && (!in[In::kP].present() || in[In::kP].is_constant());
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    // Nothing has checked R if any rank is unknown.
    if (!in[In::kR].is_constant() || !std::ranges::all_of(in, &ValueInfo::has_rank))
      return std::vector<int>();
    const Tensor& recurrent = *in[In::kR].tensor;
    RAGTIME_ASSIGN_OR_RETURN(
        packed_, store.Prepare({{&recurrent}, "cells backwards"}, recurrent.dtype(),
                               PackedShape(recurrent), [&](Tensor& to) { Pack(recurrent, to); }));
    return std::vector<int>{In::kR};
  }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    Tensor packed = packed_;
    if (!packed.present()) {
      const Tensor& recurrent = items[0].input(In::kR);
      RAGTIME_ASSIGN_OR_RETURN(packed,
                               workspace.Allocate(recurrent.dtype(), PackedShape(recurrent)));
      Pack(recurrent, packed);
    }
    RAGTIME_ASSIGN_OR_RETURN(Tensor room, AllocateMembers(items, workspace));
    const absl::Span<const Member> members = SequencesByLength(items, room);
    return Dispatch<kFloats>(packed.dtype(), [&]<typename T>(T) {
      return members.empty() ? absl::OkStatus() : Run<T>(members, packed, workspace);
    });
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {in[0].dtype == DType::kFloat32 ? "product" : "",
            NumElements(out[0].shape) * in[In::kY].shape.back()};
  }

 private:
  static constexpr int64_t kMostRows = 120;

  // One sequence of one item's batch.
  struct Member {
    OpContext* context;
    int32_t index;
    int32_t length;
  };

  Shape PackedShape(const Tensor& recurrent) const {
    return {directions_.count(),
            CellGradient<float>::PackedSize(directions_.cells[0], recurrent.shape()[2])};
  }

  void Pack(const Tensor& recurrent, Tensor& packed) const {
    Dispatch<kFloats>(recurrent.dtype(), [&]<typename T>(T) {
      for (int direction = 0; direction < directions_.count(); ++direction) {
        CellGradient<T>::Pack(directions_.cells[direction], recurrent.shape()[2],
                              recurrent.Row(direction).data<T>(),
                              packed.Row(direction).mutable_data<T>());
      }
    });
  }

  absl::StatusOr<Tensor> AllocateMembers(absl::Span<OpContext> items, Workspace& workspace) const {
    int64_t count = 0;
    for (OpContext& context : items) count += directions_.BatchIn(context.input(In::kY).shape());
    return workspace.Allocate(DType::kUint8, {count, sizeof(Member)});
  }

  // Lists the sequences that are not empty in `room`, longest first. What they do not reach gets
  // zeros.
  absl::Span<const Member> SequencesByLength(absl::Span<OpContext> items, Tensor& room) const {
    auto* const members = room.mutable_data<Member>();
    size_t count = 0;
    for (OpContext& context : items) {
      const Shape& y = context.input(In::kY).shape();
      const int64_t steps = directions_.StepsIn(y);
      bool whole = true;
      for (int32_t index = 0; index < directions_.BatchIn(y); ++index) {
        const int64_t length =
            context.has_input(In::kLengths) ? context.input(In::kLengths).IntAt(index) : steps;
        if (length > 0) members[count++] = {&context, index, static_cast<int32_t>(length)};
        whole &= length == steps;
      }
      for (int i = whole ? 1 : 0; i < context.output_count(); ++i)
        std::fill_n(context.output(i).mutable_data(), context.output(i).byte_size(), std::byte{0});
    }
    std::ranges::sort(members, members + count, std::greater(), &Member::length);
    return {members, count};
  }

  template <typename T>
  absl::Status Run(absl::Span<const Member> members, const Tensor& packed,
                   Workspace& workspace) const {
    const OpContext& any = *members[0].context;
    const int64_t units = any.input(In::kY).shape().back();
    const int64_t rows = std::min(std::ssize(members), kMostRows);
    RAGTIME_ASSIGN_OR_RETURN(
        Tensor scratch, workspace.Allocate(kDTypeOf<T>, {CellGradient<T>::ScratchSize(
                                                            directions_.cells[0], units, rows)}));
    for (int direction = 0; direction < directions_.count(); ++direction) {
      const T* peepholes =
          any.has_input(In::kP) ? any.input(In::kP).Row(direction).data<T>() : nullptr;
      CellGradient<T> cell(directions_.cells[direction], units, packed.Row(direction).data<T>(),
                           peepholes, rows, scratch.mutable_data<T>());
      for (size_t first = 0; first < members.size(); first += rows)
        RunWave(members.subspan(first, rows), direction, cell, workspace.parallel());
    }
    return absl::OkStatus();
  }

  template <typename T>
  void RunWave(absl::Span<const Member> wave, int direction, CellGradient<T>& cell,
               Parallel& parallel) const {
    const int64_t units = wave[0].context->input(In::kY).shape().back();
    const int64_t trace_width = cell.sums_width() + units;
    std::vector<Directions::Place> places;
    for (const Member& member : wave) {
      places.push_back(directions_.Locate(member.context->input(In::kY).shape(), member.index,
                                          member.length, direction));
    }
    // Returns one row of an input, or null if that is left out.
    const auto row_of = [&](size_t member, int input, int64_t row, int64_t width) -> const T* {
      const OpContext& context = *wave[member].context;
      return context.has_input(input) ? context.input(input).data<T>() + row * width : nullptr;
    };
    const auto add = [&](const T* from, T* to) {
      if (from != nullptr) std::transform(from, from + units, to, to, std::plus());
    };

    std::vector<typename CellGradient<T>::Step> steps;
    Pacer pacer(parallel);
    for (int64_t step = wave[0].length; step-- > 0;) {
      while (steps.size() < wave.size() && wave[steps.size()].length > step) {
        const size_t i = steps.size();
        steps.emplace_back();
        std::fill_n(cell.hidden(i), units, 0);
        std::fill_n(cell.cell(i), units, 0);
        add(row_of(i, In::kOfFinalH, places[i].in_states, units), cell.hidden(i));
        add(row_of(i, In::kOfFinalC, places[i].in_states, units), cell.cell(i));
      }
      if (!pacer.Continue(std::ssize(steps) * cell.sums_width() * units)) return;
      for (size_t i = 0; i < steps.size(); ++i) {
        const int64_t now = places[i].in_y + step * places[i].y_stride;
        const int64_t before = now - places[i].y_stride;
        add(row_of(i, In::kOfY, now, units), cell.hidden(i));
        steps[i] = {row_of(i, In::kTrace, now, trace_width),
                    step > 0 ? row_of(i, In::kY, before, units)
                             : row_of(i, In::kInitialH, places[i].in_states, units),
                    step > 0 ? row_of(i, In::kTrace, before, trace_width) + cell.sums_width()
                             : row_of(i, In::kInitialC, places[i].in_states, units)};
      }
      cell.GoBack(steps, parallel);
      for (size_t i = 0; i < steps.size(); ++i) {
        const int64_t row = (places[i].in_x + step * places[i].x_stride) * directions_.count();
        std::copy_n(
            cell.sums(i), cell.sums_width(),
            wave[i].context->output().mutable_data<T>() + (row + direction) * cell.sums_width());
      }
    }
    for (size_t i = 0; i < wave.size(); ++i) {
      const int64_t at = places[i].in_states * units;
      std::copy_n(cell.hidden(i), units, wave[i].context->output(1).mutable_data<T>() + at);
      std::copy_n(cell.cell(i), units, wave[i].context->output(2).mutable_data<T>() + at);
    }
  }

  const Directions directions_;
  Tensor packed_;
};

std::unique_ptr<Operator> MakeRecurrentGradient(NodeReader& node) {
  return Make<RecurrentGradient>(node);
}

}  // namespace ragtime::ops

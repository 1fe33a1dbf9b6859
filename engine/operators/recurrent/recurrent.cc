// LSTM, GRU and RNN.

#include <algorithm>

#include "engine/framework/batched_operator.h"
#include "engine/framework/define.h"
#include "engine/framework/narrow_weights.h"
#include "engine/gradients/nodes.h"
#include "engine/operators/recurrent/directions.h"
#include "engine/operators/recurrent/recurrence.h"
#include "engine/operators/streaming/step_windows.h"
#include "engine/tensor/padding.h"

namespace ragtime::ops {
namespace {

enum Input { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };
constexpr const char* kNames[] = {"X",         "W",         "R", "B", "sequence_lens",
                                  "initial_h", "initial_c", "P"};
constexpr Input kWeights[] = {kW, kR, kB, kP};

class Recurrent : public BatchedOperator {
 public:
  Recurrent(NodeReader& node, CellOptions::Kind kind)
      : directions_(node, kind, node.has_input(kP)),
        keeps_state_(node.Flag(kKeepsState)),
        units_(node.Find<int64_t>("hidden_size")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckWeights(in));
    RAGTIME_RETURN_IF_ERROR(CheckThreeAxes(in, kX));
    const Sizes sizes = SizesOf(in);
    RAGTIME_RETURN_IF_ERROR(CheckShapes(in, {kX, kLengths, kInitialH, kInitialC}, sizes));
    if (const Tensor* lengths = in[kLengths].tensor;
        lengths != nullptr && sizes.steps.is_number()) {
      // If the item is one sequence, the executor's error names it, so this one need not.
      const int64_t steps = sizes.steps.number();
      RAGTIME_RETURN_IF_ERROR(lengths->size() == 1 ? CheckLength(lengths->IntAt(0), steps)
                                                   : CheckLengths(*lengths, steps));
    }
    for (ValueInfo& state : out) state.shape = ShapeFor(kInitialH, sizes);
    out[0].shape.insert(out[0].shape.begin() + (directions_.batch_first ? 1 : 0), sizes.steps);
    if (out.size() > kTraceOutput) {
      out[kTraceOutput].shape = out[0].shape;
      out[kTraceOutput].shape.back() = sizes.units * (directions_.cells[0].kind + 1);
    }
    return absl::OkStatus();
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    const Sizes sizes = SizesOf(in);
    for (const Input input : {kX, kLengths, kInitialH, kInitialC}) {
      if (!in[input].present()) continue;
      const Dims expected = ShapeFor(input, sizes);
      for (size_t i = 0; i < expected.size(); ++i)
        constraints.Equal(in[input].shape[i], expected[i]);
    }
  }

  bool CanBatch(ValueInfos in) const override {
    return std::ranges::all_of(kWeights,
                               [&](Input i) { return !in[i].present() || in[i].is_constant(); });
  }

  // A time step reads all the weights for just one row of each sequence, so it takes many sequences
  // to amortise that.
  int64_t RowsToFill(ValueInfos /*in*/) const override { return 3072; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    if (!CanBatch(in)) return std::vector<int>();
    RAGTIME_RETURN_IF_ERROR(CheckWeights(in));  // Infer has not run if any rank is unknown.
    features_ = in[kW].tensor->shape()[2];
    units_ = in[kR].tensor->shape()[2];
    RAGTIME_ASSIGN_OR_RETURN(format_,
                             FormatToHold({in[kW].tensor, in[kR].tensor}, *units_, store.budget()));
    const WeightStore::Key key = {{in[kW].tensor, in[kR].tensor, in[kB].tensor, in[kP].tensor},
                                  "cells"};
    RAGTIME_RETURN_IF_ERROR(Dispatch<kFloats>(in[kX].dtype, [&]<typename T>(T) {
      const Cell<T> cell(directions_.cells[0], format_, *features_, *units_);
      RAGTIME_ASSIGN_OR_RETURN(packed_, store.Prepare(key, kDTypeOf<T>, PackedShape(cell),
                                                      [&](Tensor& to) { Pack(cell, in, to); }));
      return absl::OkStatus();
    }));
    return std::vector<int>(std::begin(kWeights), std::end(kWeights));
  }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    return Dispatch<kFloats>(items[0].input(kX).dtype(),
                             [&]<typename T>(T) { return Run<T>(items, workspace); });
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    const Sizes n = SizesOf(in);
    const CellOptions& cell = directions_.cells[0];
    const char* kernel = !std::ranges::all_of(directions_.cells, &CellOptions::HasKernel)
                             ? "product"
                         : cell.kind == CellOptions::kLstm ? "product + lstm_gates"
                                                           : "product + gates";
    return {in[kX].dtype == DType::kFloat32 ? kernel : "",
            n.steps * n.batch * directions() * cell.kind * n.units * (n.features + n.units)};
  }

 private:
  struct Sizes {
    Dim steps, batch, features, units;
  };

  // One sequence of one item's batch.
  struct Member {
    OpContext* context;
    int32_t index;
    int32_t length;
  };

  int directions() const { return directions_.count(); }
  bool is_projected() const { return directions_.cells[0].is_projected; }

  Sizes SizesOfWeights(ValueInfos in) const {
    return {.features = features_ ? *features_ : in[kW].shape[2],
            .units = units_ ? *units_ : in[kR].shape[2]};
  }

  Sizes SizesOf(ValueInfos in) const {
    Sizes sizes = SizesOfWeights(in);
    sizes.steps = in[kX].shape[directions_.batch_first ? 1 : 0];
    sizes.batch = in[kX].shape[directions_.batch_first ? 0 : 1];
    return sizes;
  }

  static absl::Status CheckThreeAxes(ValueInfos in, Input input) {
    if (!in[input].present() || in[input].rank() == 3) return absl::OkStatus();
    return Invalid("{} has shape {}, but must have three axes", kNames[input],
                   ToString(in[input].shape));
  }

  absl::Status CheckShapes(ValueInfos in, absl::Span<const Input> inputs,
                           const Sizes& sizes) const {
    for (const Input input : inputs) {
      if (!in[input].present()) continue;
      const Dims expected = ShapeFor(input, sizes);
      if (!MayEqual(in[input].shape, expected)) {
        return Invalid("{} has shape {}, but must have {}", kNames[input],
                       ToString(in[input].shape), ToString(expected));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckWeights(ValueInfos in) const {
    for (const Input input : {kW, kR}) RAGTIME_RETURN_IF_ERROR(CheckThreeAxes(in, input));
    const Sizes sizes = SizesOfWeights(in);
    if (sizes.units.is_number() && sizes.units.number() < 1)
      return Invalid("hidden_size must be positive");
    return CheckShapes(in, kWeights, sizes);
  }

  Dims ShapeFor(Input input, const Sizes& n) const {
    const Dim gates = n.units * directions_.cells[0].kind;
    const Dim width = is_projected() ? gates * directions() : n.features;
    switch (input) {
      case kX:
        return directions_.batch_first ? Dims{n.batch, n.steps, width}
                                       : Dims{n.steps, n.batch, width};
      case kW:
        return {directions(), gates, is_projected() ? 0 : n.features};
      case kR:
        return {directions(), gates, n.units};
      case kB:
        return {directions(), gates * 2};
      case kP:
        return {directions(), n.units * 3};
      case kLengths:
        return {n.batch};
      default:
        return directions_.batch_first ? Dims{n.batch, directions(), n.units}
                                       : Dims{directions(), n.batch, n.units};
    }
  }

  template <typename T>
  Shape PackedShape(const Cell<T>& cell) const {
    return {directions(), kernels::RoundUp(cell.packed_size(), kernels::kCacheLineFloats)};
  }

  template <typename T>
  void Pack(const Cell<T>& cell, ValueInfos in, Tensor& packed) const {
    for (int direction = 0; direction < directions(); ++direction) {
      const auto part = [&](Input i) {
        return in[i].present() ? in[i].tensor->Row(direction).data<T>() : nullptr;
      };
      cell.Pack({part(kW), part(kR), part(kB), part(kP)}, packed.Row(direction).mutable_data<T>());
    }
  }

  // Allocates room for a Member for each sequence. A wide batch of few features may have millions.
  absl::StatusOr<Tensor> AllocateMembers(absl::Span<OpContext> items, Workspace& workspace) const {
    int64_t count = 0;
    for (OpContext& context : items)
      count += context.input(kX).shape()[directions_.batch_first ? 0 : 1];
    return workspace.Allocate(DType::kUint8, {count, sizeof(Member)});
  }

  // Lists the sequences that are not empty in `room`, longest first. It also fills the outputs
  // that they may not reach.
  absl::Span<const Member> SequencesByLength(absl::Span<OpContext> items, Tensor& room) const {
    auto* const members = room.mutable_data<Member>();
    size_t count = 0;
    for (OpContext& context : items) {
      const Shape& x = context.input(kX).shape();
      const int64_t steps = x[directions_.batch_first ? 1 : 0];
      bool whole = true;
      for (int32_t index = 0; index < x[directions_.batch_first ? 0 : 1]; ++index) {
        const int64_t length =
            context.has_input(kLengths) ? context.input(kLengths).IntAt(index) : steps;
        if (length > 0) members[count++] = {&context, index, static_cast<int32_t>(length)};
        whole &= length == steps;
      }
      for (int i = whole ? 1 : 0; i < std::min(context.output_count(), kTraceOutput); ++i) {
        Tensor& output = context.output(i);
        if (const int initial = kInitialH + i - 1;
            keeps_state_ && i > 0 && context.has_input(initial)) {
          std::copy_n(context.input(initial).data(), output.byte_size(), output.mutable_data());
        } else {
          std::fill_n(output.mutable_data(), output.byte_size(), std::byte{0});
        }
      }
    }
    std::ranges::sort(members, members + count, std::greater(), &Member::length);
    return {members, count};
  }

  template <typename T>
  Sequence<T> Locate(const Member& member, int direction) const {
    OpContext& context = *member.context;
    const Directions::Place place =
        directions_.Locate(context.output().shape(), member.index, member.length, direction);
    const int64_t width = context.input(kX).shape().back(), units = context.output().shape().back();
    const int64_t own = is_projected() ? direction * (width / directions()) : 0;
    const int64_t state = place.in_states * units;
    Sequence<T> sequence = {member.length, context.input(kX).data<T>() + place.in_x * width + own,
                            place.x_stride * width,
                            context.output().mutable_data<T>() + place.in_y * units,
                            place.y_stride * units};
    if (context.output_count() > kTraceOutput) {
      Tensor& trace = context.output(kTraceOutput);
      sequence.trace = trace.mutable_data<T>() + place.in_y * trace.shape().back();
      sequence.trace_stride = place.y_stride * trace.shape().back();
    }
    for (const int i : {0, 1}) {
      if (context.has_input(kInitialH + i))
        sequence.initial[i] = context.input(kInitialH + i).data<T>() + state;
      if (context.output_count() > 1 + i)
        sequence.final[i] = context.output(1 + i).mutable_data<T>() + state;
    }
    return sequence;
  }

  template <typename T>
  absl::Status Run(absl::Span<OpContext> items, Workspace& workspace) const {
    const ValueInfoList in = items[0].InputInfos();
    const Sizes sizes = SizesOf(in);
    const auto cell = [&](int direction) {
      return Cell<T>(directions_.cells[direction], format_, sizes.features.number(),
                     sizes.units.number());
    };
    Tensor packed = packed_;
    if (!packed.present()) {
      RAGTIME_ASSIGN_OR_RETURN(packed, workspace.Allocate(kDTypeOf<T>, PackedShape(cell(0))));
      Pack(cell(0), in, packed);
    }

    RAGTIME_ASSIGN_OR_RETURN(Tensor room, AllocateMembers(items, workspace));
    const absl::Span<const Member> members = SequencesByLength(items, room);
    int64_t rows = 0;
    for (const Member& member : members) rows += member.length;
    std::vector<Recurrence<T>> recurrences;
    for (int direction = 0; direction < directions(); ++direction) {
      RAGTIME_ASSIGN_OR_RETURN(
          Recurrence<T> recurrence,
          Recurrence<T>::Make(cell(direction), packed.Row(direction).data<T>(), rows, workspace));
      recurrences.push_back(std::move(recurrence));
    }

    const auto run = [&](int direction, Parallel& parallel) {
      std::vector<Sequence<T>> wave;
      for (const Member& member : members) {
        wave.push_back(Locate<T>(member, direction));
        if (wave.size() < Recurrence<T>::kMostRows && &member != &members.back()) continue;
        if (parallel.stopped()) return;
        recurrences[direction].Run(wave, parallel);
        wave.clear();
      }
    };
    // With two threads, each takes one direction and needs no barriers. More threads than that
    // share each GEMM.
    Parallel& parallel = workspace.parallel();
    if (directions() == 2 && parallel.width() <= 2) {
      const Parallel::Split split = {.count = 2, .parts = 2, .threads = 2};
      parallel.For(split, [&](int /*thread*/, int64_t direction, int64_t /*end*/) {
        Serial serial(parallel);
        run(static_cast<int>(direction), serial);
      });
    } else {
      for (int direction = 0; direction < directions(); ++direction) run(direction, parallel);
    }
    return absl::OkStatus();
  }

  const Directions directions_;
  const bool keeps_state_;
  std::optional<int64_t> units_;
  // Prepare sets these.
  std::optional<int64_t> features_;
  kernels::FloatFormat format_ = kernels::FloatFormat::kFp32;
  Tensor packed_;
};

}  // namespace

std::unique_ptr<Operator> MakeRNN(NodeReader& node) {
  return std::make_unique<Recurrent>(node, CellOptions::kRnn);
}
std::unique_ptr<Operator> MakeGRU(NodeReader& node) {
  return std::make_unique<Recurrent>(node, CellOptions::kGru);
}
std::unique_ptr<Operator> MakeLSTM(NodeReader& node) {
  return std::make_unique<Recurrent>(node, CellOptions::kLstm);
}

}  // namespace ragtime::ops

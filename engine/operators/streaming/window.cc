// ragtime.Window, which step_windows.h describes.

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"
#include "engine/operators/streaming/step_windows.h"

namespace ragtime::ops {
namespace {

using Operands = WindowOperands;

// The positions from `begin` up to `end`.
struct Positions {
  int64_t count() const { return std::max<int64_t>(end - begin, 0); }
  Positions Within(int64_t low, int64_t high) const {
    return {std::max(begin, low), std::min(end, high)};
  }

  int64_t begin;
  int64_t end;
};

// All that is at hand of one stream: the steps that were held back, and then this chunk's.
class KnownSteps {
 public:
  KnownSteps(OpContext& context, int stream, const StepWindows& windows)
      : windows_(windows),
        parallel_(context.parallel()),
        held_(context.input(Operands::Input(stream, Operands::kHeld))),
        fresh_(context.input(Operands::Input(stream, Operands::kSteps))),
        fill_(context.input(Operands::Input(stream, Operands::kFill))),
        first_fresh_(context.input(Operands::kSeen).IntAt(stream)),
        seen_(first_fresh_ + fresh_.shape()[windows.axis]) {}

  int64_t seen() const { return seen_; }

  // Fills `to` with the steps at these positions. Those outside the sequence are padding.
  void Write(Positions wanted, Tensor& to) const {
    if (to.size() == 0) return;
    Copy(wanted, to, wanted.begin);
    for (const Positions outside : {wanted.Within(INT64_MIN, 0), wanted.Within(seen_, INT64_MAX)}) {
      if (windows_.padding == StepWindows::kConstant) {
        CopyBlock(fill_.data(), {0, 0}, outside.count(), to, outside.begin - wanted.begin);
        continue;
      }
      for (int64_t position = outside.begin; position < outside.end; ++position) {
        const int64_t source = SourceOf(position);
        Copy({source, source + 1}, to, source - (position - wanted.begin));
      }
    }
  }

 private:
  // Returns the step that a position in the padding repeats.
  int64_t SourceOf(int64_t position) const {
    if (windows_.padding == StepWindows::kEdge || seen_ == 1)
      return std::clamp<int64_t>(position, 0, seen_ - 1);
    const int64_t period = 2 * seen_ - 2;
    const int64_t phase = (position % period + period) % period;
    return phase < seen_ ? phase : period - phase;
  }

  // Copies those of the wanted steps that are at hand. `origin` is the position of `to`'s first.
  void Copy(Positions wanted, Tensor& to, int64_t origin) const {
    const int64_t first_held = first_fresh_ - held_.shape()[windows_.axis];
    for (const auto& [from, first] : {std::pair(&held_, first_held), {&fresh_, first_fresh_}}) {
      const int64_t length = from->shape()[windows_.axis];
      const Positions common = wanted.Within(first, first + length);
      if (common.count() == 0) continue;
      const int64_t width = CountElements(to.shape(), windows_.axis + 1);
      const int64_t skipped = (common.begin - first) * width * ElementBytes(to.dtype());
      CopyBlock(from->data() + skipped, {length * width, 1}, common.count(), to,
                common.begin - origin);
    }
  }

  // Fills `count` steps of `to`, from its step `first` on. Each tensor is seen as a matrix, with a
  // row for each index of the axes before the streamed one.
  void CopyBlock(const std::byte* from, Ints strides, int64_t count, Tensor& to,
                 int64_t first) const {
    if (count == 0) return;
    const int64_t rows = CountElements(to.shape(), 0, windows_.axis);
    const int64_t width = CountElements(to.shape(), windows_.axis + 1);
    const int64_t bytes = ElementBytes(to.dtype());
    CopyStrided(parallel_, {rows, count * width}, bytes, from, strides,
                to.mutable_data() + first * width * bytes, {to.size() / rows, 1});
  }

  const StepWindows& windows_;
  Parallel& parallel_;
  const Tensor& held_;
  const Tensor& fresh_;
  const Tensor& fill_;
  const int64_t first_fresh_;
  const int64_t seen_;
};

}  // namespace

class Window : public Operator {
 public:
  explicit Window(NodeReader& node) {
    const auto list = node.Require<Shape>("windows");
    for (size_t at = 0; at < list.size(); at += StepWindows::kFields) {
      streams_.push_back(StepWindows::FromList(Ints(list).subspan(at)));
    }
  }

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? DType::kInt64 : in[Operands::Input((output - 1) / 2, 0)].dtype;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Positions> released, ReleasedWindows(in));
    out[0].shape = {std::ssize(streams_)};
    for (int i = 0; i < std::ssize(streams_); ++i) {
      const StepWindows& windows = streams_[i];
      const Dims& shape = in[Operands::Input(i, Operands::kSteps)].shape;
      Dims& steps = out[Operands::Output(i, Operands::kSteps)].shape = shape;
      Dims& held = out[Operands::Output(i, Operands::kHeld)].shape = shape;
      if (released) {
        const int64_t seen = in[Operands::kSeen].tensor->IntAt(i) + shape[windows.axis].number();
        steps[windows.axis] = StepsOf(windows, *released).count();
        held[windows.axis] = seen - windows.FirstHeld(seen, released->end);
      } else {
        steps[windows.axis] = held[windows.axis] = Dim::Unknown();
      }
    }
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Positions> released,
                             ReleasedWindows(context.InputInfos()));
    for (int i = 0; i < std::ssize(streams_); ++i) {
      const StepWindows& windows = streams_[i];
      const KnownSteps known(context, i, windows);
      context.output().mutable_data<int64_t>()[i] = known.seen();
      known.Write(StepsOf(windows, *released),
                  context.output(Operands::Output(i, Operands::kSteps)));
      known.Write({windows.FirstHeld(known.seen(), released->end), known.seen()},
                  context.output(Operands::Output(i, Operands::kHeld)));
    }
    return absl::OkStatus();
  }

 private:
  static Positions StepsOf(const StepWindows& windows, Positions released) {
    if (released.count() == 0) return {0, 0};
    return {windows.Start(released.begin), windows.Start(released.end - 1) + windows.extent};
  }

  // Returns the numbers of the windows that this chunk releases, or nullopt while any size is open.
  absl::StatusOr<std::optional<Positions>> ReleasedWindows(ValueInfos in) const {
    if (!in[Operands::kIsLast].is_constant() || !in[Operands::kSeen].is_constant())
      return std::nullopt;
    const bool is_last = in[Operands::kIsLast].tensor->IntAt(0) != 0;
    Positions released = {INT64_MAX, INT64_MAX};
    for (int i = 0; i < std::ssize(streams_); ++i) {
      const Dim& fresh = in[Operands::Input(i, Operands::kSteps)].shape[streams_[i].axis];
      if (!fresh.is_number()) return std::nullopt;
      const int64_t before = in[Operands::kSeen].tensor->IntAt(i);
      const int64_t complete = streams_[i].Count(before + fresh.number(), is_last);
      if (is_last && i > 0 && complete != released.end) {
        return Invalid("over the whole sequence, its inputs have {} and {} steps", released.end,
                       complete);
      }
      released.begin = std::min(released.begin, streams_[i].Count(before, /*has_ended=*/false));
      released.end = std::min(released.end, complete);
    }
    return released;
  }

  std::vector<StepWindows> streams_;
};

std::unique_ptr<Operator> MakeWindow(NodeReader& node) { return Make<Window>(node); }

}  // namespace ragtime::ops

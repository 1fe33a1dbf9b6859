// A graph while it is being rewritten to take its sequence in chunks.

#ifndef RAGTIME_ENGINE_STREAMING_STREAM_GRAPH_H_
#define RAGTIME_ENGINE_STREAMING_STREAM_GRAPH_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/framework/target.h"
#include "engine/graph/graph.h"
#include "engine/operators/streaming/step_windows.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

// Values with the same clock have the same number of steps in every chunk. Values with different
// clocks may lag behind each other, as the output of a convolution that looks ahead does its input.
struct StepClock {
  bool operator==(const StepClock&) const = default;

  int id = 0;
  // Once any step has come, at least this many more will, if only with the last chunk. They are
  // owed to the padding at the sequence's end.
  int64_t owed = 0;
};

// How a value depends on the sequence.
struct Timing {
  enum Kind {
    kFixed,   // Not at all.
    kSteps,   // It has the next steps in each chunk, and they join into the whole sequence's.
    kSoFar,   // It sums up the steps so far, as an LSTM's final state does.
    kLength,  // It is computed from the number of steps, and so has only the chunk's.
  };

  Kind kind = kFixed;
  int axis = 0;                    // For kSteps.
  std::optional<StepClock> clock;  // For kSteps, and for a kLength that comes from one clock.
  Dim length;                      // For such a kLength, the symbol for the number of steps.
};

// One of the streams that a ragtime.Window reads.
struct WindowStream {
  ValueId* value;  // It is replaced by the Window's output.
  ops::StepWindows windows;
  ValueId fill = kNoValue;  // A scalar for the padding, if that is not zero.
};

// The original values keep their ids and their infos, which the rules go on reading. New nodes are
// validated only once all have been added.
class StreamGraph {
 public:
  StreamGraph(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  const Graph& graph() const { return graph_; }
  const Target& target() const { return target_; }
  // These two return copies, since adding a value moves the others.
  ValueInfo info(ValueId id) const { return id == kNoValue ? ValueInfo() : graph_.info(id); }
  Timing timing(ValueId id) const;
  void SetTiming(ValueId id, const Timing& timing);
  void SetSteps(ValueId id, int axis, StepClock clock) {
    SetTiming(id, {Timing::kSteps, axis, clock});
  }
  StepClock NewClock(int64_t owed = 0) { return {++clocks_, owed}; }

  // The nodes and values that are added from now on get this name, for errors and listings.
  void set_name(std::string name) { name_ = std::move(name); }
  void Keep(Node node) { graph_.nodes.push_back(std::move(node)); }
  // Adds a node with one output, which is a new value unless it is given.
  ValueId Add(std::string op, std::vector<ValueId> inputs, Attributes attributes = {},
              ValueId output = kNoValue);
  // Adds a value with the info of another, for the output of a node that is about to be added.
  ValueId ValueLike(ValueId id);
  ValueId Constant(Tensor tensor) { return graph_.AddConstant(name_, std::move(tensor)); }
  ValueId List(const Shape& values);
  ValueId Slice(ValueId value, int axis, int64_t begin, int64_t end, ValueId output = kNoValue);

  // These return the BOOL scalars that say where the chunk lies.
  ValueId IsFirst() { return Flag(HiddenInput::kIsFirst, "is_first"); }
  ValueId IsLast() { return Flag(HiddenInput::kIsLast, "is_last"); }

  // Adds a state input. Its size along `growing_axis`, if there is one, may change. SetNext must
  // then name its value in the next chunk, before another state is added.
  ValueId AddState(Tensor initial, std::optional<int> growing_axis = std::nullopt);
  void SetNext(ValueId value) { graph_.outputs.push_back({name_, value}); }
  absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape) const;

  struct Windowed {
    StepClock clock;  // That of the windows.
    ValueId seen;     // The Window's output 0.
  };
  // Adds a ragtime.Window. This fills in each stream's axis and reserve.
  absl::StatusOr<Windowed> AddWindow(std::vector<WindowStream> streams);

  std::vector<HiddenInput> TakeHiddenInputs() { return std::move(hidden_); }

 private:
  ValueId AddInput(HiddenInput hidden);
  ValueId Flag(HiddenInput::Kind kind, const char* name);

  Graph& graph_;
  const Target& target_;
  std::string name_;
  std::vector<Timing> timings_;
  std::vector<HiddenInput> hidden_;
  int clocks_ = 0;
};

// Returns the axis of the steps, if that is the only one whose size is not known.
std::optional<int> OnlyDynamicAxis(const ValueInfo& info);

// Returns the shape of a value that has steps, with `length` of them.
Shape ShapeWithLength(const ValueInfo& info, int64_t length);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_STREAMING_STREAM_GRAPH_H_

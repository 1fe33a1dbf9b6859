// The arithmetic of windows along a sequence that arrives in chunks. Positions count from the
// sequence's first step, whichever chunk brought it.

#ifndef RAGTIME_ENGINE_OPERATORS_STREAMING_STEP_WINDOWS_H_
#define RAGTIME_ENGINE_OPERATORS_STREAMING_STEP_WINDOWS_H_

#include <algorithm>
#include <cstdint>

#include "engine/tensor/shape.h"

namespace ragtime::ops {

// ragtime.Window gives the next node the steps of each window that has become complete, and holds
// back those that later windows read. It does so for one or more streams at a time, and releases
// the same number of windows from each, which keeps a residual in step with a convolution.
inline constexpr const char* kWindow = "ragtime.Window";

struct WindowOperands {
  // The inputs start with these two. The first is a BOOL scalar, and the second an INT64 list of
  // how many steps of each stream the earlier chunks had. Output 0 is that list after this chunk.
  enum { kIsLast, kSeen, kFirstStream };
  // Each stream then has three inputs: this chunk's steps, those that were held back, and a scalar
  // for the padding. It has the first two as outputs too.
  enum { kSteps, kHeld, kFill };

  static int Input(int stream, int which) { return kFirstStream + 3 * stream + which; }
  static int Output(int stream, int which) { return 1 + 2 * stream + which; }
};

// ragtime.RescaleEdges corrects an AveragePool that has taken a Window's padding for real steps.
// Its inputs are the pool's output, and that Window's kIsLast and output 0.
inline constexpr const char* kRescaleEdges = "ragtime.RescaleEdges";

// The attribute of a convolution or a pool that names its spatial axis along time. An input that is
// empty along it gives an empty output.
inline constexpr const char* kStreamedAxis = "streamed_axis";

// With this attribute, a recurrent cell that gets no steps returns its initial state, and not
// zeros.
inline constexpr const char* kKeepsState = "ragtime.keeps_state";

struct StepWindows {
  enum Padding : int64_t { kConstant, kReflect, kEdge };

  // The attribute "windows" holds these fields, in this order, for one stream after another.
  static constexpr size_t kFields = 7;
  Shape ToList() const { return {axis, extent, stride, pad_begin, pad_end, reserve, padding}; }
  static StepWindows FromList(Ints list) {
    return {list[0], list[1], list[2], list[3], list[4], list[5], static_cast<Padding>(list[6])};
  }

  int64_t Start(int64_t window) const { return window * stride - pad_begin; }

  // Returns how many windows are complete once `seen` steps have come.
  int64_t Count(int64_t seen, bool has_ended) const {
    const bool lacks_mirror = padding == kReflect && !has_ended && seen <= pad_begin;
    const int64_t room = pad_begin + seen + (has_ended ? pad_end : -reserve) - extent;
    return seen == 0 || lacks_mirror || room < 0 ? 0 : room / stride + 1;
  }

  // Returns the first step that is still needed once `released` windows have gone.
  int64_t FirstHeld(int64_t seen, int64_t released) const {
    const int64_t for_padding = padding == kConstant ? 0 : padding == kEdge ? 1 : pad_end + 1;
    return std::clamp<int64_t>(std::min(Start(released), seen - for_padding), 0, seen);
  }

  int64_t axis = 0;
  int64_t extent = 1;  // From a window's first step to its last.
  int64_t stride = 1;
  int64_t pad_begin = 0;  // A negative pad drops steps.
  int64_t pad_end = 0;
  int64_t reserve = 0;  // This many of the latest steps may yet turn out to be dropped.
  Padding padding = kConstant;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_STREAMING_STEP_WINDOWS_H_

// Takes many sequences through one cell, one time step at a time. The longest come first, so the
// sequences that are still running are always a prefix, and a step is one GEMM.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_RECURRENCE_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_RECURRENCE_H_

#include <vector>

#include "engine/framework/op_context.h"
#include "engine/operators/recurrent/cell.h"

namespace ragtime::ops {

// One sequence in one direction. In reverse, it starts at its last step and its strides are
// negative.
template <typename T>
struct Sequence {
  int64_t length;
  const T* input;
  int64_t input_stride;
  T* output;
  int64_t output_stride;
  // The hidden state, and then the cell's. Any may be null.
  const T* initial[2];
  T* final[2];
  T* trace;  // It is null unless a gradient needs it.
  int64_t trace_stride;
};

// Holds the scratch space, whose size depends on the cell alone. Only one thread may use an
// instance.
template <typename T>
class Recurrence {
 public:
  // The most sequences that run side by side, and the most rows in one GEMM with the input weights.
  static constexpr int64_t kMostRows = 120;

  // `rows` is the total length of all the sequences that it will run.
  static absl::StatusOr<Recurrence> Make(const Cell<T>& cell, const T* packed, int64_t rows,
                                         Workspace& workspace);

  // Runs up to kMostRows sequences, which must be sorted longest first. None may be empty.
  void Run(absl::Span<const Sequence<T>> sequences, Parallel& parallel);

 private:
  Recurrence(const Cell<T>& cell, const T* packed) : cell_(cell), packed_(packed) {}

  // Projects the inputs of as many steps from `first` on as fit. Returns the step after them.
  int64_t ProjectInputs(absl::Span<const Sequence<T>> running, int64_t first, Parallel& parallel);

  const Cell<T> cell_;
  const T* const packed_;
  Tensor scratch_;
  T* inputs_ = nullptr;
  T* input_sums_ = nullptr;
  typename Cell<T>::State state_ = {};
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_RECURRENCE_H_

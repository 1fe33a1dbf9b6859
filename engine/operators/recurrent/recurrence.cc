#include "engine/operators/recurrent/recurrence.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::ops {
namespace {

// Drops the sequences that have ended before this step.
template <typename T>
void DropFinished(absl::Span<const Sequence<T>>& running, int64_t step) {
  while (!running.empty() && running.back().length <= step) running.remove_suffix(1);
}

}  // namespace

template <typename T>
absl::StatusOr<Recurrence<T>> Recurrence<T>::Make(const Cell<T>& cell, const T* packed,
                                                  int64_t rows, Workspace& workspace) {
  Recurrence recurrence(cell, packed);
  const std::pair<T**, int64_t> parts[] = {{&recurrence.state_.hidden, cell.state_stride()},
                                           {&recurrence.state_.cell, cell.state_stride()},
                                           {&recurrence.state_.sums, cell.sums_width()},
                                           {&recurrence.input_sums_, cell.sums_width()},
                                           {&recurrence.inputs_, cell.features()}};
  const auto size = [rows](int64_t width) {
    return kernels::RoundUp(std::min(rows, kMostRows) * width + kernels::kGateLanes,
                            kernels::kCacheLineFloats);
  };
  int64_t total = 0;
  for (const auto& [part, width] : parts) total += size(width);
  RAGTIME_ASSIGN_OR_RETURN(recurrence.scratch_, workspace.Allocate(kDTypeOf<T>, {total}));
  T* next = recurrence.scratch_.template mutable_data<T>();
  for (const auto& [part, width] : parts) {
    *part = next;
    next += size(width);
  }
  return recurrence;
}

template <typename T>
void Recurrence<T>::Run(absl::Span<const Sequence<T>> sequences, Parallel& parallel) {
  const int64_t units = cell_.units();
  const int64_t stride = cell_.state_stride();
  T* const states[] = {state_.hidden, state_.cell};
  for (const int i : {0, 1}) {
    std::fill_n(states[i], sequences.size() * stride, 0);
    for (size_t row = 0; row < sequences.size(); ++row) {
      const T* initial = sequences[row].initial[i];
      if (initial != nullptr) std::copy_n(initial, units, states[i] + row * stride);
    }
  }

  absl::Span<const Sequence<T>> running = sequences;
  Pacer pacer(parallel);
  for (int64_t step = 0; !running.empty();) {
    const T* sums = input_sums_;
    for (const int64_t end = ProjectInputs(running, step, parallel); step < end;
         DropFinished(running, ++step)) {
      if (!pacer.Continue(std::ssize(running) * cell_.packed_size())) return;
      cell_.Step(packed_, sums, std::ssize(running), state_, parallel);
      for (size_t row = 0; row < running.size() && running[row].trace != nullptr; ++row)
        cell_.Trace(sums, std::ssize(running), row, state_,
                    running[row].trace + step * running[row].trace_stride);
      sums += running.size() * cell_.sums_width();
      for (const T* hidden = state_.hidden; const Sequence<T>& sequence : running) {
        std::copy_n(hidden, units, sequence.output + step * sequence.output_stride);
        hidden += stride;
      }
    }
  }

  // No step has touched a row since its sequence ended.
  for (const int i : {0, 1}) {
    for (size_t row = 0; row < sequences.size(); ++row) {
      T* final = sequences[row].final[i];
      if (final != nullptr) std::copy_n(states[i] + row * stride, units, final);
    }
  }
}

// Projecting a block of steps at a time, and not all steps first, keeps the sums in the cache.
template <typename T>
int64_t Recurrence<T>::ProjectInputs(absl::Span<const Sequence<T>> running, int64_t first,
                                     Parallel& parallel) {
  int64_t rows = 0;
  int64_t step = first;
  for (; !running.empty() && rows + std::ssize(running) <= kMostRows;
       DropFinished(running, ++step)) {
    for (const Sequence<T>& sequence : running) {
      std::copy_n(sequence.input + step * sequence.input_stride, cell_.features(),
                  inputs_ + rows++ * cell_.features());
    }
  }
  cell_.ProjectInputs(packed_, inputs_, rows, input_sums_, parallel);
  return step;
}

template class Recurrence<float>;
template class Recurrence<double>;

}  // namespace ragtime::ops

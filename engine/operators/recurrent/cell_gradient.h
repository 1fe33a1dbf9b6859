// One step of an LSTM, GRU or RNN backwards, for many sequences.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_GRADIENT_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_GRADIENT_H_

#include <vector>

#include "engine/operators/recurrent/cell.h"

namespace ragtime::ops {

// It holds its scratch space, so only one thread may use an instance. T is float or double.
template <typename T>
class CellGradient {
 public:
  // What the forward step read and left, for one sequence. A state that was zeros is null.
  struct Step {
    const T* trace;
    const T* hidden_before;
    const T* cell_before;
  };

  // R is packed for products from the gates back to the state.
  static int64_t PackedSize(const CellOptions& options, int64_t units);
  static void Pack(const CellOptions& options, int64_t units, const T* recurrent, T* packed);
  static int64_t ScratchSize(const CellOptions& options, int64_t units, int64_t rows);

  // `peepholes` may be null. `scratch` has room for `rows` sequences.
  CellGradient(const CellOptions& options, int64_t units, const T* packed, const T* peepholes,
               int64_t rows, T* scratch);

  int64_t sums_width() const { return options_.kind * units_; }

  // These are the gradients of a sequence's states, and of the sums that went into its gates.
  T* hidden(int64_t row) const { return hidden_ + row * units_; }
  T* cell(int64_t row) const { return cell_ + row * units_; }
  T* sums(int64_t row) const { return sums_ + row * sums_width(); }

  // Takes the gradients of the states after a step to those before it, and sets those of the sums.
  // Row i belongs to steps[i].
  void GoBack(absl::Span<const Step> steps, Parallel& parallel);

 private:
  // Applies an activation to the `units` sums of a gate. `sums` may be `slopes`.
  void Open(int activation, const T* sums, T* values, T* slopes, bool clips = true) const;
  // Multiplies by the rows of R that belong to `gates` gates from `first` on.
  void Multiply(const T* from, int64_t stride, int64_t rows, int first, int gates, T* to,
                Parallel& parallel) const;
  void LstmRow(const Step& step, int64_t row);
  void GruRow(const Step& step, int64_t row);
  void GruRows(absl::Span<const Step> steps, Parallel& parallel);

  const CellOptions& options_;
  const int64_t units_;
  const T* const packed_;
  const T* const peepholes_;
  // The first five have a row for each sequence.
  T* hidden_;
  T* cell_;  // A GRU keeps its reset gate here.
  T* candidate_;
  T* product_;
  T* sums_;
  T* values_;  // These two are for the gates of one sequence, and an LSTM's activated cell.
  T* slopes_;
  T* zeros_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_GRADIENT_H_

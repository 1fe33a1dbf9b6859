// One direction of an LSTM, GRU or RNN: its weights, and one step of many sequences.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_H_

#include <optional>
#include <vector>

#include "engine/framework/parallel.h"
#include "engine/operators/recurrent/activation.h"
#include "kernels/f32/gates.h"
#include "kernels/panels/any_floats.h"

namespace ragtime::ops {

struct CellOptions {
  // Each kind's value is its number of gates.
  enum Kind { kRnn = 1, kGru = 3, kLstm = 4 };

  // Whether FP32 has a kernel for these activations.
  bool HasKernel() const;

  Kind kind;
  kernels::Isa isa;
  std::vector<Activation> activations;
  std::optional<float> clip;
  bool peepholes = false;
  bool coupled = false;  // ONNX's input_forget.
  bool linear_before_reset = false;
  bool is_projected = false;  // Whether an input row is its own product with the input weights.
};

// A Cell owns no memory. T is float or double.
template <typename T>
class Cell {
 public:
  // One direction's part of ONNX's W, R, B and P. The last two may be null.
  struct Weights {
    const T* input;
    const T* recurrent;
    const T* biases;
    const T* peepholes;
  };

  // The state has a row for each sequence. The rows of `hidden` and `cell` are state_stride()
  // apart, and those of `sums` are sums_width() apart.
  struct State {
    T* hidden;
    T* cell;  // A GRU uses this as scratch space.
    T* sums;
  };

  // `format` is that of the packed W and R. For doubles it must be FP32.
  Cell(const CellOptions& options, kernels::FloatFormat format, int64_t features, int64_t units);

  int64_t features() const { return options_.is_projected ? sums_width() : input_.depth; }
  int64_t units() const { return recurrent_.depth; }
  int64_t sums_width() const { return input_.columns; }
  int64_t state_stride() const { return kernels::StateStride(units()); }

  int64_t packed_size() const { return peepholes_ + 3 * units() + kernels::kGateLanes; }
  void Pack(const Weights& weights, T* packed) const;

  // Multiplies contiguous rows of inputs by the input weights. The results depend on no earlier
  // step.
  void ProjectInputs(const T* packed, const T* inputs, int64_t rows, T* sums,
                     Parallel& parallel) const;
  // Advances the first `rows` of the state by one time step, given the results of ProjectInputs.
  void Step(const T* packed, const T* input_sums, int64_t rows, const State& state,
            Parallel& parallel) const;
  // Writes what the gradient needs of one row of that step, which is sums_width() + units() values.
  void Trace(const T* input_sums, int64_t rows, int64_t row, const State& state, T* trace) const;

 private:
  // A matrix and its bias, somewhere in the packed weights.
  struct Projection {
    int64_t depth;
    int64_t columns;
    int64_t offset;
  };

  kernels::FloatLayout LayoutOf(const Projection& projection) const;
  int64_t EndOf(const Projection& projection) const;
  void Project(const T* packed, const Projection& projection, const T* from, int64_t stride,
               int64_t rows, T* to, Parallel& parallel) const;
  void LstmGates(const kernels::GateSums<T>& sums, const T* peepholes, const State& state) const;
  void Gates(kernels::GateFunction function, const kernels::GateSums<T>& sums, const T* hidden,
             T* output) const;

  const CellOptions& options_;
  const kernels::FloatFormat format_;
  const bool has_kernel_;
  const Projection input_;
  const Projection recurrent_;
  const Projection candidate_;  // This is a GRU's third gate, which may depend on its reset gate.
  const int64_t peepholes_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_CELL_H_

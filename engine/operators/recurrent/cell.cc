#include "engine/operators/recurrent/cell.h"

#include <algorithm>

#include "engine/operators/matmul/gemm.h"
#include "engine/operators/recurrent/plain_gates.h"

namespace ragtime::ops {

using kernels::GateFunction;

bool CellOptions::HasKernel() const {
  if (kind == kRnn) return activations[0].name == "Tanh" || activations[0].name == "Relu";
  return activations[0].name == "Sigmoid" && activations[1].name == "Tanh" &&
         activations.back().name == "Tanh";
}

template <typename T>
Cell<T>::Cell(const CellOptions& options, kernels::FloatFormat format, int64_t features,
              int64_t units)
    : options_(options),
      format_(format),
      has_kernel_(options.HasKernel()),
      input_{features, options.kind * units, 0},
      recurrent_{units, (options.kind == CellOptions::kGru ? 2 : options.kind) * units,
                 EndOf(input_)},
      candidate_{units, input_.columns - recurrent_.columns, EndOf(recurrent_)},
      peepholes_(EndOf(candidate_)) {}

template <typename T>
kernels::FloatLayout Cell<T>::LayoutOf(const Projection& projection) const {
  return {options_.isa, format_, projection.depth, projection.columns};
}

template <typename T>
int64_t Cell<T>::EndOf(const Projection& projection) const {
  return kernels::RoundUp(projection.offset + LayoutOf(projection).size(),
                          kernels::kCacheLineFloats);
}

template <typename T>
void Cell<T>::Pack(const Weights& weights, T* packed) const {
  std::fill_n(packed, packed_size(), 0);
  const auto pack = [&](const Projection& projection, const T* stored, int64_t first_bias) {
    const auto matrix =
        kernels::Matrix<const T>{stored, projection.columns, projection.depth}.Transposed();
    const T* bias = weights.biases != nullptr ? weights.biases + first_bias : nullptr;
    T* to = packed + projection.offset;
    if constexpr (std::is_same_v<T, float>) {
      LayoutOf(projection).Pack(matrix, /*first=*/0, bias, to);
    } else {  // Doubles are packed as one panel, as wide as the matrix.
      if (bias != nullptr) std::copy_n(bias, matrix.columns, to);
      for (int64_t k = 0; k < matrix.rows; ++k) {
        for (int64_t j = 0; j < matrix.columns; ++j)
          to[(k + 1) * matrix.columns + j] = matrix(k, j);
      }
    }
  };
  if (!options_.is_projected) pack(input_, weights.input, 0);
  pack(recurrent_, weights.recurrent, input_.columns);
  pack(candidate_, weights.recurrent + recurrent_.columns * units(),
       input_.columns + recurrent_.columns);
  if (weights.peepholes != nullptr)
    std::copy_n(weights.peepholes, 3 * units(), packed + peepholes_);
}

template <typename T>
void Cell<T>::ProjectInputs(const T* packed, const T* inputs, int64_t rows, T* sums,
                            Parallel& parallel) const {
  if (options_.is_projected) {
    std::copy_n(inputs, rows * features(), sums);
  } else {
    Project(packed, input_, inputs, features(), rows, sums, parallel);
  }
}

template <typename T>
void Cell<T>::Step(const T* packed, const T* input_sums, int64_t rows, const State& state,
                   Parallel& parallel) const {
  T* candidate = state.sums + rows * recurrent_.columns;
  const kernels::GateSums<T> sums = {rows,       units(),   input_sums,
                                     state.sums, candidate, options_.clip};
  Project(packed, recurrent_, state.hidden, state_stride(), rows, state.sums, parallel);
  if (options_.kind == CellOptions::kLstm) {
    LstmGates(sums, options_.peepholes ? packed + peepholes_ : nullptr, state);
  } else if (options_.kind == CellOptions::kRnn) {
    const bool relu = options_.activations[0].name == "Relu";
    Gates(relu ? GateFunction::kRnnRelu : GateFunction::kRnnTanh, sums, state.hidden, state.hidden);
  } else if (options_.linear_before_reset) {
    Project(packed, candidate_, state.hidden, state_stride(), rows, candidate, parallel);
    Gates(GateFunction::kGruResetAndUpdate, sums, state.hidden, state.hidden);
  } else {
    Gates(GateFunction::kGruReset, sums, state.hidden, state.cell);
    Project(packed, candidate_, state.cell, state_stride(), rows, candidate, parallel);
    Gates(GateFunction::kGruUpdate, sums, state.hidden, state.hidden);
  }
}

template <typename T>
void Cell<T>::Trace(const T* input_sums, int64_t rows, int64_t row, const State& state,
                    T* trace) const {
  const T* from_input = input_sums + row * sums_width();
  const T* from_state = state.sums + row * recurrent_.columns;
  const int64_t summed = recurrent_.columns;
#pragma omp simd
  for (int64_t i = 0; i < summed; ++i) trace[i] = from_input[i] + from_state[i];
  std::copy(from_input + summed, from_input + sums_width(), trace + summed);
  const T* more = options_.kind == CellOptions::kGru ? state.sums + rows * summed + row * units()
                                                     : state.cell + row * state_stride();
  std::copy_n(more, units(), trace + sums_width());
}

template <typename T>
void Cell<T>::Project(const T* packed, const Projection& projection, const T* from, int64_t stride,
                      int64_t rows, T* to, Parallel& parallel) const {
  const auto [depth, columns, offset] = projection;
  if constexpr (std::is_same_v<T, float>) {
    const kernels::Gemm gemm = {.input = from,
                                .rows = rows,
                                .weights = {options_.isa, depth, columns, packed + offset},
                                .output = to,
                                .input_gap = stride - depth};
    RunInParallel(kernels::FloatGemm{format_, gemm}, parallel);
  } else {
    MultiplyInParallel<double>({from, rows, depth, stride},
                               {packed + offset + columns, depth, columns}, packed + offset, to,
                               parallel);
  }
}

template <typename T>
void Cell<T>::LstmGates(const kernels::GateSums<T>& sums, const T* peepholes,
                        const State& state) const {
  if constexpr (std::is_same_v<T, float>) {
    if (has_kernel_) {
      kernels::LstmGates(options_.isa, sums, peepholes, options_.coupled, state.cell, state.hidden);
      return;
    }
  }
  PlainLstmGates(options_.activations, sums, peepholes, options_.coupled, state.cell, state.hidden);
}

template <typename T>
void Cell<T>::Gates(GateFunction function, const kernels::GateSums<T>& sums, const T* hidden,
                    T* output) const {
  if constexpr (std::is_same_v<T, float>) {
    if (has_kernel_) {
      kernels::Gates(options_.isa, function, sums, hidden, output);
      return;
    }
  }
  PlainGates(options_.activations, function, sums, hidden, output);
}

template class Cell<float>;
template class Cell<double>;

}  // namespace ragtime::ops

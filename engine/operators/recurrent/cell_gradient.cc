#include "engine/operators/recurrent/cell_gradient.h"

#include <algorithm>
#include <cmath>

#include "engine/operators/matmul/gemm.h"
#include "kernels/subnormals.h"
#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

constexpr int kMostActivated = 5;  // An LSTM's four gates, and its cell.

// A GRU's candidate has a product of its own.
int FirstProductGates(const CellOptions& options) {
  return options.kind == CellOptions::kGru ? 2 : options.kind;
}

int64_t SizeOfProduct(const CellOptions& options, int64_t units, int gates) {
  return kernels::RoundUp(kernels::PackedSize(options.isa, gates * units, units),
                          kernels::kCacheLineFloats);
}

}  // namespace

template <typename T>
int64_t CellGradient<T>::PackedSize(const CellOptions& options, int64_t units) {
  const int first = FirstProductGates(options);
  return SizeOfProduct(options, units, first) + SizeOfProduct(options, units, options.kind - first);
}

template <typename T>
void CellGradient<T>::Pack(const CellOptions& options, int64_t units, const T* recurrent,
                           T* packed) {
  const auto pack = [&](const T* from, int gates, T* to) {
    if constexpr (std::is_same_v<T, float>) {
      kernels::Pack(options.isa, {from, gates * units, units}, nullptr, to);
    } else {
      std::copy_n(from, gates * units * units, to);
    }
  };
  const int first = FirstProductGates(options);
  pack(recurrent, first, packed);
  if (options.kind == CellOptions::kGru)
    pack(recurrent + first * units * units, 1, packed + SizeOfProduct(options, units, first));
}

template <typename T>
int64_t CellGradient<T>::ScratchSize(const CellOptions& options, int64_t units, int64_t rows) {
  return units * (rows * (4 + options.kind) + int64_t{2} * kMostActivated + 1);
}

template <typename T>
CellGradient<T>::CellGradient(const CellOptions& options, int64_t units, const T* packed,
                              const T* peepholes, int64_t rows, T* scratch)
    : options_(options), units_(units), packed_(packed), peepholes_(peepholes) {
  const auto take = [&](int64_t count) { return std::exchange(scratch, scratch + count * units); };
  hidden_ = take(rows);
  cell_ = take(rows);
  candidate_ = take(rows);
  product_ = take(rows);
  sums_ = take(rows * options.kind);
  values_ = take(kMostActivated);
  slopes_ = take(kMostActivated);
  zeros_ = take(1);
  std::fill_n(zeros_, units, 0);
}

template <typename T>
void CellGradient<T>::Open(int activation, const T* sums, T* values, T* slopes, bool clips) const {
  const Activation& function = options_.activations[activation];
  const int64_t units = units_;
  const std::optional<float> clip = clips ? options_.clip : std::nullopt;
  if constexpr (std::is_same_v<T, float>) {
    const bool is_tanh = function.name == "Tanh";
    if (!clip && (is_tanh || function.name == "Sigmoid")) {
      using enum kernels::UnaryFunction;
      kernels::Activate(options_.isa, {is_tanh ? kTanh : kSigmoid}, {sums, 1, units},
                        {values, 1, units});
      const float lowest = is_tanh ? -1 : 0;
#pragma omp simd
      for (int64_t i = 0; i < units; ++i) slopes[i] = (1 - values[i]) * (values[i] - lowest);
      return;
    }
  }
  for (int64_t i = 0; i < units; ++i) {
    const double x = sums[i];
    const bool is_clipped = clip && std::abs(x) > *clip;
    values[i] = static_cast<T>(function(is_clipped ? std::copysign(double{*clip}, x) : x));
    slopes[i] = static_cast<T>(is_clipped ? 0 : function.Slope(x));
  }
}

template <typename T>
void CellGradient<T>::Multiply(const T* from, int64_t stride, int64_t rows, int first, int gates,
                               T* to, Parallel& parallel) const {
  const T* weights = packed_ + (first > 0 ? SizeOfProduct(options_, units_, first) : 0);
  const int64_t depth = gates * units_;
  if constexpr (std::is_same_v<T, float>) {
    RunInParallel({.input = from,
                   .rows = rows,
                   .weights = {options_.isa, depth, units_, weights},
                   .output = to,
                   .input_gap = stride - depth},
                  parallel);
  } else {
    MultiplyInParallel<double>({from, rows, depth, stride}, {weights, depth, units_}, nullptr, to,
                               parallel);
  }
}

template <typename T>
void CellGradient<T>::GoBack(absl::Span<const Step> steps, Parallel& parallel) {
  if (options_.kind == CellOptions::kGru) return GruRows(steps, parallel);
  const int64_t rows = std::ssize(steps);
  for (int64_t row = 0; row < rows; ++row) {
    if (options_.kind == CellOptions::kLstm) {
      LstmRow(steps[row], row);
      continue;
    }
    Open(0, steps[row].trace, values_, slopes_);
    std::transform(slopes_, slopes_ + units_, hidden(row), sums(row), std::multiplies());
  }
  Multiply(sums_, sums_width(), rows, 0, options_.kind, hidden_, parallel);
}

template <typename T>
void CellGradient<T>::LstmRow(const Step& step, int64_t row) {
  const kernels::FlushSubnormals flush;  // A gradient fades on its way back through time.
  enum Gate { kInput, kOutput, kForget, kCandidate, kCell };
  const int64_t n = units_;
  const T* before = step.cell_before != nullptr ? step.cell_before : zeros_;
  const T* after = step.trace + kCell * n;
  const auto peephole = [&](Gate gate) {
    return peepholes_ != nullptr ? peepholes_ + gate * n : zeros_;
  };
  for (const Gate gate : {kInput, kOutput, kForget}) {
    const T* sum = step.trace + gate * n;
    T* slope = slopes_ + gate * n;
    if (peepholes_ != nullptr) {
      const T* seen = gate == kOutput ? after : before;
      for (int64_t i = 0; i < n; ++i) slope[i] = sum[i] + peephole(gate)[i] * seen[i];
      sum = slope;
    }
    Open(0, sum, values_ + gate * n, slope);
  }
  Open(1, step.trace + kCandidate * n, values_ + kCandidate * n, slopes_ + kCandidate * n);
  Open(2, after, values_ + kCell * n, slopes_ + kCell * n, /*clips=*/false);
  if (options_.coupled) {
    for (int64_t i = 0; i < n; ++i) values_[kForget * n + i] = 1 - values_[kInput * n + i];
    std::fill_n(slopes_ + kForget * n, n, 0);
  }

  const T *value = values_, *slope = slopes_, *dh = hidden(row);
  const T* forgotten = options_.coupled ? before : zeros_;
  const T *to_input = peephole(kInput), *to_output = peephole(kOutput);
  const T* to_forget = peephole(kForget);
  T *dc = cell(row), *ds = sums(row);
#pragma omp simd
  for (int64_t i = 0; i < n; ++i) {
    const T output = dh[i] * value[kCell * n + i] * slope[kOutput * n + i];
    const T total =
        dc[i] + dh[i] * value[kOutput * n + i] * slope[kCell * n + i] + output * to_output[i];
    const T input = total * (value[kCandidate * n + i] - forgotten[i]) * slope[kInput * n + i];
    const T forget = total * before[i] * slope[kForget * n + i];
    ds[kInput * n + i] = input;
    ds[kOutput * n + i] = output;
    ds[kForget * n + i] = forget;
    ds[kCandidate * n + i] = total * value[kInput * n + i] * slope[kCandidate * n + i];
    dc[i] = total * value[kForget * n + i] + input * to_input[i] + forget * to_forget[i];
  }
}

// Does all that needs no product. It leaves in `hidden` what goes straight to the state before, and
// in `candidate_` the gradient of the candidate's product. If the reset gate comes before that
// product, its sums' gradient still lacks the factor that GruRows gets from there.
template <typename T>
void CellGradient<T>::GruRow(const Step& step, int64_t row) {
  const kernels::FlushSubnormals flush;
  enum Gate { kUpdate, kReset, kCandidate, kFromState };
  const int64_t n = units_;
  const bool resets_after = options_.linear_before_reset;
  const T* before = step.hidden_before != nullptr ? step.hidden_before : zeros_;
  const T* from_state = step.trace + kFromState * n;
  T* reset = cell(row);
  Open(0, step.trace + kUpdate * n, values_ + kUpdate * n, slopes_ + kUpdate * n);
  Open(0, step.trace + kReset * n, reset, slopes_ + kReset * n);
  T* candidate_sums = slopes_ + kCandidate * n;
  for (int64_t i = 0; i < n; ++i)
    candidate_sums[i] =
        step.trace[kCandidate * n + i] + (resets_after ? reset[i] : 1) * from_state[i];
  Open(1, candidate_sums, values_ + kCandidate * n, candidate_sums);

  const T *value = values_, *slope = slopes_;
  T *dh = hidden(row), *ds = sums(row), *to_product = candidate_ + row * n;
  for (int64_t i = 0; i < n; ++i) {
    const T candidate = dh[i] * (1 - value[kUpdate * n + i]) * slope[kCandidate * n + i];
    ds[kUpdate * n + i] = dh[i] * (before[i] - value[kCandidate * n + i]) * slope[kUpdate * n + i];
    ds[kReset * n + i] =
        (resets_after ? candidate * from_state[i] : before[i]) * slope[kReset * n + i];
    ds[kCandidate * n + i] = candidate;
    to_product[i] = resets_after ? candidate * reset[i] : candidate;
    dh[i] *= value[kUpdate * n + i];
  }
}

template <typename T>
void CellGradient<T>::GruRows(absl::Span<const Step> steps, Parallel& parallel) {
  const int64_t rows = std::ssize(steps);
  const auto add_product = [&] {
    std::transform(hidden_, hidden_ + rows * units_, product_, hidden_, std::plus());
  };
  for (int64_t row = 0; row < rows; ++row) GruRow(steps[row], row);
  Multiply(candidate_, units_, rows, 2, 1, product_, parallel);
  for (int64_t row = 0; row < rows && !options_.linear_before_reset; ++row) {
    T *product = product_ + row * units_, *reset_sums = sums(row) + units_;
    std::transform(product, product + units_, reset_sums, reset_sums, std::multiplies());
    std::transform(product, product + units_, cell(row), product, std::multiplies());
  }
  add_product();
  Multiply(sums_, sums_width(), rows, 0, 2, product_, parallel);
  add_product();
}

template class CellGradient<float>;
template class CellGradient<double>;

}  // namespace ragtime::ops

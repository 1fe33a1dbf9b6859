#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"
#include "engine/tensor/lines.h"

namespace ragtime::ops {
namespace {

using Complex = std::complex<double>;

// Computes forward transforms of one length. A length that is not a power of two is summed directly
// if it is short. Otherwise it becomes a convolution with a chirp, by Bluestein's identity
// jk = (j^2 + k^2 - (k - j)^2) / 2. Threads may share one Fourier.
class Fourier {
 public:
  static int64_t PaddedLength(uint64_t length) {
    return static_cast<int64_t>(std::has_single_bit(length) ? length : std::bit_ceil(2 * length));
  }

  // `room` has space for three times the padded length.
  Fourier(int64_t length, Complex* room, Pacer& pacer)
      : length_(length),
        padded_(PaddedLength(length)),
        is_direct_(padded_ != length && length <= kLongestDirect),
        roots_(room),
        chirp_(room + padded_),
        filter_(room + 2 * padded_) {
    const auto turn = [](int64_t part, int64_t whole) {
      return std::polar(
          1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
    };
    if (is_direct_) {
      for (int64_t k = 0; k < length; ++k) roots_[k] = turn(k, length);
      return;
    }
    for (int64_t k = 0; k < padded_ / 2 && pacer.Continue(1); ++k) roots_[k] = turn(k, padded_);
    if (padded_ == length) return;
    std::fill_n(filter_, padded_, 0);
    for (int64_t k = 0; k < length && pacer.Continue(1); ++k) {
      chirp_[k] = turn(k * k % (2 * length), 2 * length);
      filter_[k] = filter_[(padded_ - k) % padded_] =
          std::conj(chirp_[k]) / static_cast<double>(padded_);
    }
    Radix2Fft(filter_, pacer);
  }

  // Transforms `line` in place, as far as its first `wanted` numbers. It has the padded length.
  void Transform(Complex* line, int64_t wanted, Pacer& pacer) const {
    if (is_direct_) return SumDirectly(line, wanted);
    if (padded_ == length_) return Radix2Fft(line, pacer);
    for (int64_t k = 0; k < padded_; ++k) line[k] = k < length_ ? line[k] * chirp_[k] : 0;
    Radix2Fft(line, pacer);
    for (int64_t k = 0; k < padded_; ++k) line[k] = std::conj(line[k] * filter_[k]);
    Radix2Fft(line, pacer);
    for (int64_t k = 0; k < wanted; ++k) line[k] = std::conj(line[k]) * chirp_[k];
  }

 private:
  static constexpr int64_t kLongestDirect = 48;

  void SumDirectly(Complex* line, int64_t wanted) const {
    const Complex* terms = std::copy_backward(line, line + length_, line + padded_);
    for (int64_t k = 0; k < wanted; ++k) {
      Complex sum = 0;
      for (int64_t j = 0, root = 0; j < length_; ++j) {
        sum += terms[j] * roots_[root];
        root += root + k < length_ ? k : k - length_;
      }
      line[k] = sum;
    }
  }

  // Cooley and Tukey's transform, in place.
  void Radix2Fft(Complex* x, Pacer& pacer) const {
    for (int64_t i = 1, mirror = 0; i < padded_; ++i) {
      int64_t bit = padded_ / 2;
      for (; (mirror & bit) != 0; bit /= 2) mirror ^= bit;
      mirror |= bit;
      if (i < mirror) std::swap(x[i], x[mirror]);
    }
    for (int64_t half = 1, step = padded_ / 2; half < padded_ && pacer.Continue(padded_);
         half *= 2, step /= 2) {
      for (Complex* pair = x; pair < x + padded_; pair += 2 * half) {
        for (int64_t k = 0; k < half; ++k) {
          const Complex odd = pair[half + k] * roots_[k * step];
          pair[half + k] = pair[k] - odd;
          pair[k] += odd;
        }
      }
    }
  }

  const int64_t length_, padded_;
  const bool is_direct_;
  Complex *const roots_, *const chirp_, *const filter_;
};

}  // namespace

// The last axis holds a real number, or the real and imaginary parts of a complex one.
class DFT : public Operator {
 public:
  explicit DFT(NodeReader& node)
      : axis_(node.opset() < 20 ? node.Int("axis", 1) : -2),
        inverse_(node.Flag("inverse")),
        one_sided_(node.Flag("onesided")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[kLength], "dft_length"));
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[kAxis], "the axis"));
    Dims& shape = out[0].shape = in[0].shape;
    if (shape.size() < 2 ||
        (DefinitelyUnequal(shape.back(), 1) && DefinitelyUnequal(shape.back(), 2)))
      return Invalid("the last axis of {} is not 1 or 2 long", ToString(shape));
    shape.back() = inverse_ && one_sided_ ? 1 : 2;
    if (in[kAxis].present() && !in[kAxis].is_constant()) {
      std::fill(shape.begin(), shape.end() - 1, Dim::Unknown());
      return absl::OkStatus();
    }
    RAGTIME_ASSIGN_OR_RETURN(const int axis, AxisOf(in));
    const Dim length = LengthOf(in, axis);
    if (length.is_number() && (length.number() < 1 || length.number() > kMaxElements))
      return Invalid("cannot take a transform of length {}", length.number());
    shape[axis] = one_sided_ && !inverse_ ? length / 2 + 1 : length;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    const int axis = *AxisOf(context.InputInfos());
    const int64_t length = LengthOf(context.InputInfos(), axis).number();
    const int64_t padded = Fourier::PaddedLength(length);
    const Lines from(Ints(x.shape()).first(x.rank() - 1), axis);
    const Lines to(Ints(y.shape()).first(y.rank() - 1), axis);
    Parallel& parallel = context.parallel();
    const Parallel::Split split = parallel.Divide(to.count, kCostOfPoint * padded);
    RAGTIME_ASSIGN_OR_RETURN(Tensor room,
                             context.Allocate(DType::kFloat64, {3 + split.threads, padded, 2}));
    Pacer pacer(parallel);
    const Fourier fourier(length, room.mutable_data<Complex>(), pacer);

    parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
      Complex* const numbers = room.mutable_data<Complex>() + (3 + thread) * padded;
      Serial serial(parallel);
      Pacer own_pacer(serial);
      Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
        for (int64_t line = begin; line < end && own_pacer.Continue(length); ++line) {
          Read(x.data<T>() + from.At(line, 0) * x.shape().back(), from, x.shape().back(),
               {numbers, static_cast<size_t>(length)});
          fourier.Transform(numbers, to.length, own_pacer);
          Write(numbers, length, to, y.shape().back(),
                y.mutable_data<T>() + to.At(line, 0) * y.shape().back());
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  enum Input { kLength = 1, kAxis };

  static constexpr int64_t kCostOfPoint = 32;

  // The inverse is the forward transform between two conjugations, which Read and Write do. In a
  // tensor, each number has one or two `parts`.
  template <typename T>
  void Read(const T* first, const Lines& lines, int64_t parts, absl::Span<Complex> numbers) const {
    const int64_t length = std::ssize(numbers);
    for (int64_t k = 0; k < length; ++k) {
      const bool mirrored = inverse_ && one_sided_ && k > length / 2;
      const int64_t source = mirrored ? length - k : k;
      numbers[k] = 0;
      if (source >= lines.length) continue;
      const T* from = first + source * lines.stride * parts;
      numbers[k] = {from[0], parts == 1 ? 0 : inverse_ != mirrored ? -from[1] : from[1]};
    }
  }

  template <typename T>
  void Write(const Complex* numbers, int64_t length, const Lines& lines, int64_t parts,
             T* to) const {
    const double scale = inverse_ ? 1 / static_cast<double>(length) : 1;
    for (int64_t k = 0; k < lines.length; ++k, to += lines.stride * parts) {
      to[0] = static_cast<T>(numbers[k].real() * scale);
      if (parts == 2) to[1] = static_cast<T>(numbers[k].imag() * (inverse_ ? -scale : scale));
    }
  }

  absl::StatusOr<int> AxisOf(ValueInfos in) const {
    absl::StatusOr<int> axis =
        ResolveAxis(in[kAxis].present() ? in[kAxis].tensor->IntAt(0) : axis_, in[0].rank());
    return axis.ok() && *axis == in[0].rank() - 1 ? Invalid("its axis cannot be the last") : axis;
  }

  Dim LengthOf(ValueInfos in, int axis) const {
    if (in[kLength].present()) return in[kLength].Elements().value_or(Dims{Dim::Unknown()})[0];
    return inverse_ && one_sided_ ? (in[0].shape[axis] - 1) * 2 : in[0].shape[axis];
  }

  const int64_t axis_;
  const bool inverse_;
  const bool one_sided_;
};

std::unique_ptr<Operator> MakeDFT(NodeReader& node) { return Make<DFT>(node); }

}  // namespace ragtime::ops

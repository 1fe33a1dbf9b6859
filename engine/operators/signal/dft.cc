#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

using Complex = std::complex<double>;

// Computes forward transforms of one length. A length that is not a power of two becomes a
// convolution with a chirp, by Bluestein's identity jk = (j^2 + k^2 - (k - j)^2) / 2.
class Fourier {
 public:
  static int64_t PaddedLength(uint64_t length) {
    return static_cast<int64_t>(std::has_single_bit(length) ? length : std::bit_ceil(2 * length));
  }

  // `room` has space for four times the padded length.
  Fourier(int64_t length, Complex* room, Pacer& pacer)
      : pacer_(pacer),
        length_(length),
        padded_(PaddedLength(length)),
        line_(room),
        roots_(room + padded_),
        chirp_(room + 2 * padded_),
        filter_(room + 3 * padded_) {
    const auto turn = [](int64_t part, int64_t whole) {
      return std::polar(
          1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
    };
    for (int64_t k = 0; k < padded_ / 2 && pacer.Continue(1); ++k) roots_[k] = turn(k, padded_);
    if (padded_ == length) return;
    std::fill_n(filter_, padded_, 0);
    for (int64_t k = 0; k < length && pacer.Continue(1); ++k) {
      chirp_[k] = turn(k * k % (2 * length), 2 * length);
      filter_[k] = filter_[(padded_ - k) % padded_] =
          std::conj(chirp_[k]) / static_cast<double>(padded_);
    }
    Radix2Fft(filter_);
  }

  Complex* line() { return line_; }

  void Transform() {
    if (padded_ == length_) {
      Radix2Fft(line_);
      return;
    }
    for (int64_t k = 0; k < padded_; ++k) line_[k] = k < length_ ? line_[k] * chirp_[k] : 0;
    Radix2Fft(line_);
    for (int64_t k = 0; k < padded_; ++k) line_[k] = std::conj(line_[k] * filter_[k]);
    Radix2Fft(line_);
    for (int64_t k = 0; k < length_; ++k) line_[k] = std::conj(line_[k]) * chirp_[k];
  }

 private:
  // Cooley and Tukey's transform, in place.
  void Radix2Fft(Complex* x) const {
    for (int64_t i = 1, mirror = 0; i < padded_; ++i) {
      int64_t bit = padded_ / 2;
      for (; (mirror & bit) != 0; bit /= 2) mirror ^= bit;
      mirror |= bit;
      if (i < mirror) std::swap(x[i], x[mirror]);
    }
    for (int64_t half = 1, step = padded_ / 2; half < padded_ && pacer_.Continue(padded_);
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

  Pacer& pacer_;
  const int64_t length_, padded_;
  Complex *const line_, *const roots_, *const chirp_, *const filter_;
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
    const int64_t length = LengthOf(context.InputInfos(), axis).number(), given = x.shape()[axis],
                  wanted = y.shape()[axis];
    const int64_t inner = CountElements(x.shape(), axis + 1, x.rank() - 1),
                  lines = y.size() / wanted / y.shape().back();
    RAGTIME_ASSIGN_OR_RETURN(
        Tensor room, context.Allocate(DType::kFloat64, {4, Fourier::PaddedLength(length), 2}));
    Pacer pacer(context.parallel());
    Fourier fourier(length, room.mutable_data<Complex>(), pacer);

    // The inverse is the forward transform between two conjugations.
    const double sign = inverse_ ? -1 : 1, scale = inverse_ ? 1 / static_cast<double>(length) : 1;
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      for (int64_t line = 0; line < lines && pacer.Continue(length); ++line) {
        for (int64_t k = 0; k < length; ++k) {
          const bool mirrored = inverse_ && one_sided_ && k > length / 2;
          const int64_t source = mirrored ? length - k : k;
          fourier.line()[k] = 0;
          if (source >= given) continue;
          const T* from = x.data<T>() + ((line / inner * given + source) * inner + line % inner) *
                                            x.shape().back();
          fourier.line()[k] = {from[0],
                               x.shape().back() == 1 ? 0 : from[1] * (mirrored ? -sign : sign)};
        }
        fourier.Transform();
        for (int64_t k = 0; k < wanted; ++k) {
          T* to = y.mutable_data<T>() +
                  ((line / inner * wanted + k) * inner + line % inner) * y.shape().back();
          to[0] = static_cast<T>(fourier.line()[k].real() * scale);
          if (y.shape().back() == 2)
            to[1] = static_cast<T>(fourier.line()[k].imag() * scale * sign);
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  enum Input { kLength = 1, kAxis };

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

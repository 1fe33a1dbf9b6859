// Add, Sub, Mul, Div, Pow, Min, Max and PRelu.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "engine/operators/elementwise/elementwise.h"
#include "kernels/f32/elementwise.h"
#include "kernels/f32/math.h"

namespace ragtime::ops {
namespace {

using kernels::BinaryFunction;

// Integers wrap around, and divide towards zero.
template <typename Function, typename T>
T Apply(T a, T b) {
  if constexpr (std::is_same_v<Function, std::divides<>> && std::is_signed_v<T> &&
                std::is_integral_v<T>) {
    return static_cast<T>(b == -1 ? -static_cast<uint64_t>(a) : a / b);
  } else {
    return static_cast<T>(Function()(static_cast<Wrapping<T>>(a), static_cast<Wrapping<T>>(b)));
  }
}

template <typename Function, BinaryFunction kKernel>
class Arithmetic : public Elementwise {
 public:
  explicit Arithmetic(NodeReader& node) : isa_(node.isa()) {}

  absl::Status Compute(OpContext& context) const override {
    const Tensor& a = context.input(0);
    const Tensor& b = context.input(1);
    return Dispatch<kNumbers>(a.dtype(), [&]<typename T>(T) {
      if constexpr (std::is_same_v<T, float>) {
        ForEachStretch(context, {&a, &b}, [&](const Stretch& stretch) {
          kernels::Binary(isa_, kKernel, stretch.operand<T>(0), 1, stretch.operand<T>(1), 1,
                          stretch.results<T>(), stretch.count);
        });
      } else {
        if (kKernel == BinaryFunction::kDiv && std::is_integral_v<T> &&
            std::count(b.data<T>(), b.data<T>() + b.size(), 0) > 0) {
          return Invalid("integer division by zero");
        }
        Zip<T, T>(context, a, b, [](T x, T y) { return Apply<Function>(x, y); });
      }
      return absl::OkStatus();
    });
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints shape) const override {
    return ZipSymbolicValues(in, shape, [](const Dim& a, const Dim& b) {
      // Dims saturate where tensors wrap, so only results that fit any index type are certain.
      const Dim result = Function()(a, b);
      const bool fits = result.number() >= -kMaxElements && result.number() <= kMaxElements;
      return fits ? result : Dim::Unknown();
    });
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {in[0].dtype == DType::kFloat32 ? "binary" : ""};
  }

 private:
  const kernels::Isa isa_;
};

// Min or Max of any number of inputs. A NaN in any input gives NaN.
template <typename Beats>
class Extreme : public Elementwise {
 public:
  absl::Status Compute(OpContext& context) const override {
    Dispatch<kNumbers>(context.input(0).dtype(), [&]<typename T>(T) {
      for (int i = std::min(1, context.input_count() - 1); i < context.input_count(); ++i) {
        Zip<T, T>(context, i <= 1 ? context.input(0) : context.output(), context.input(i),
                  [](T a, T b) { return Beats()(b, a) || std::isnan(b) ? b : a; });
      }
    });
    return absl::OkStatus();
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints shape) const override {
    return ZipSymbolicValues(in, shape, [](const Dim& a, const Dim& b) {
      if (a.is_number() && b.is_number()) return Beats()(b.number(), a.number()) ? b : a;
      return a == b ? a : Dim::Unknown(a.sources() | b.sources());
    });
  }
};

template <typename T, typename Exponent>
T Power(T base, Exponent exponent) {
  if constexpr (std::is_integral_v<T> && std::is_integral_v<Exponent>) {
    if (exponent >= 0) {  // This uses repeated squaring, since a double cannot hold every result.
      uint64_t result = 1;
      for (auto square = static_cast<uint64_t>(base); exponent > 0;
           exponent /= 2, square *= square) {
        if (exponent % 2 == 1) result *= square;
      }
      return static_cast<T>(result);
    }
  } else if constexpr (std::is_floating_point_v<T>) {
    if (exponent == 2) return base * base;
  }
  return Convert<T>(std::pow(static_cast<double>(base), static_cast<double>(exponent)));
}

}  // namespace

class Add : public Arithmetic<std::plus<>, BinaryFunction::kAdd> {
  using Arithmetic::Arithmetic;
};
class Sub : public Arithmetic<std::minus<>, BinaryFunction::kSub> {
  using Arithmetic::Arithmetic;
};
class Mul : public Arithmetic<std::multiplies<>, BinaryFunction::kMul> {
  using Arithmetic::Arithmetic;
};
class Div : public Arithmetic<std::divides<>, BinaryFunction::kDiv> {
  using Arithmetic::Arithmetic;
};
class Min : public Extreme<std::less<>> {};
class Max : public Extreme<std::greater<>> {};

class Pow : public Elementwise {
 public:
  explicit Pow(NodeReader& node) : isa_(node.isa()) {}

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {HasKernel(in[0].dtype, in[1].dtype) ? "power" : ""};
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& bases = context.input(0);
    const Tensor& exponents = context.input(1);
    if (HasKernel(bases.dtype(), exponents.dtype())) {
      const auto raise = [&](const Stretch& stretch) {
        kernels::Power(isa_, stretch.operand<float>(0), stretch.operand<float>(1),
                       stretch.results<float>(), stretch.count);
      };
      ForEachStretch(context, {&bases, &exponents}, raise, /*cost=*/4);
      return absl::OkStatus();
    }
    Dispatch<kWideNumbers>(bases.dtype(), [&]<typename T>(T) {
      Dispatch<kWideNumbers>(exponents.dtype(), [&]<typename E>(E) {
        Zip<T, E>(context, bases, exponents, [](T x, E y) { return Power(x, y); });
      });
    });
    return absl::OkStatus();
  }

 private:
  static bool HasKernel(DType base, DType exponent) {
    return base == DType::kFloat32 && exponent == DType::kFloat32;
  }

  const kernels::Isa isa_;
};

class PRelu : public Elementwise {
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckBroadcastsTo(in[1].shape, in[0].shape));
    return Elementwise::Infer(in, out);
  }

  absl::Status Compute(OpContext& context) const override {
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T) {
      Zip<T, T>(context, context.input(0), context.input(1),
                [](T x, T slope) { return x < 0 ? x * slope : x; });
    });
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakePRelu(NodeReader& node) { return Make<PRelu>(node); }
std::unique_ptr<Operator> MakeAdd(NodeReader& node) { return Make<Add>(node); }
std::unique_ptr<Operator> MakeSub(NodeReader& node) { return Make<Sub>(node); }
std::unique_ptr<Operator> MakeMul(NodeReader& node) { return Make<Mul>(node); }
std::unique_ptr<Operator> MakeDiv(NodeReader& node) { return Make<Div>(node); }
std::unique_ptr<Operator> MakeMin(NodeReader& node) { return Make<Min>(node); }
std::unique_ptr<Operator> MakeMax(NodeReader& node) { return Make<Max>(node); }
std::unique_ptr<Operator> MakePow(NodeReader& node) { return Make<Pow>(node); }

}  // namespace ragtime::ops

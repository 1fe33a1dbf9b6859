// Functions of one element.

#include <algorithm>
#include <cmath>

#include "engine/operators/elementwise.h"
#include "kernels/elementwise.h"

namespace ragtime::ops {
namespace {

using kernels::UnaryFunction;

// Runs Op::Apply on each element.
template <typename Op, TypeSet kTypes>
class Scalar : public Elementwise {
 public:
  absl::Status Compute(Call& call) const override {
    Dispatch<kTypes>(call.input(0).dtype(),
                     [&]<typename T>(T) { Map<T>(call, [](T x) { return Op::Apply(x); }); });
    return absl::OkStatus();
  }
};

void RunKernel(Call& call, kernels::Isa isa, UnaryFunction function) {
  const auto* from = call.input(0).data<float>();
  auto* to = call.output().mutable_data<float>();
  call.parallel().For(call.output().size(), 2, [&](int64_t begin, int64_t end) {
    kernels::Unary(isa, function, from + begin, to + begin, end - begin);
  });
}

// The same, but FP32 has a vector kernel.
template <typename Op, TypeSet kTypes, UnaryFunction kKernel>
class Vector : public Scalar<Op, kTypes> {
 public:
  explicit Vector(NodeReader& node) : isa_(node.isa()) {}

  absl::Status Compute(Call& call) const override {
    if (call.input(0).dtype() != DType::kFloat32) return Scalar<Op, kTypes>::Compute(call);
    RunKernel(call, isa_, kKernel);
    return absl::OkStatus();
  }

  Work Describe(Facts in, Facts /*out*/) const override {
    return {in[0].dtype == DType::kFloat32 ? "unary" : ""};
  }

 private:
  const kernels::Isa isa_;
};

template <typename T>
T Negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

}  // namespace

class Neg : public Scalar<Neg, kSigned> {
 public:
  static auto Apply(auto x) { return Negate(x); }
};

class Abs : public Scalar<Abs, kSigned> {
 public:
  static auto Apply(auto x) { return std::signbit(x) ? Negate(x) : x; }
};

class Not : public Scalar<Not, kBools> {
 public:
  static bool Apply(bool x) { return !x; }
};

class Sqrt : public Scalar<Sqrt, kFloats> {
 public:
  static auto Apply(auto x) { return std::sqrt(x); }
};

class Log : public Scalar<Log, kFloats> {
 public:
  static auto Apply(auto x) { return std::log(x); }
};

class Reciprocal : public Scalar<Reciprocal, kFloats> {
 public:
  static auto Apply(auto x) { return 1 / x; }
};

class IsNaN : public Scalar<IsNaN, kFloats> {
 public:
  DType OutputType(Facts /*in*/, int /*output*/) const override { return DType::kBool; }
  static bool Apply(auto x) { return std::isnan(x); }
};

class Relu : public Vector<Relu, kSigned, UnaryFunction::kRelu> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::max<decltype(x)>(x, 0); }
};

class Sigmoid : public Vector<Sigmoid, kFloats, UnaryFunction::kSigmoid> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return 1 / (1 + std::exp(-x)); }
};

class Tanh : public Vector<Tanh, kFloats, UnaryFunction::kTanh> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::tanh(x); }
};

class Erf : public Vector<Erf, kFloats, UnaryFunction::kErf> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::erf(x); }
};

class Exp : public Vector<Exp, kFloats, UnaryFunction::kExp> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::exp(x); }
};

class Gelu : public Elementwise {
 public:
  explicit Gelu(NodeReader& node) : isa_(node.isa()) {
    const std::string approximate = node.Find<std::string>("approximate").value_or("none");
    if (approximate == "tanh") {
      function_ = UnaryFunction::kGeluTanh;
    } else if (approximate != "none") {
      node.Fail(Invalid(R"(approximate is {:?}, not "none" or "tanh")", approximate));
    }
  }

  absl::Status Compute(Call& call) const override {
    RunKernel(call, isa_, function_);
    return absl::OkStatus();
  }

  Work Describe(Facts /*in*/, Facts /*out*/) const override { return {"unary"}; }

 private:
  const kernels::Isa isa_;
  UnaryFunction function_ = UnaryFunction::kGelu;
};

template Factory Make<Neg>;
template Factory Make<Abs>;
template Factory Make<Not>;
template Factory Make<Sqrt>;
template Factory Make<Log>;
template Factory Make<Reciprocal>;
template Factory Make<IsNaN>;
template Factory Make<Relu>;
template Factory Make<Sigmoid>;
template Factory Make<Tanh>;
template Factory Make<Erf>;
template Factory Make<Exp>;
template Factory Make<Gelu>;

}  // namespace ragtime::ops

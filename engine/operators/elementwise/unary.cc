// Functions of one element.

#include <algorithm>
#include <cmath>

#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {
namespace {

// Runs Op::Apply on each element.
template <typename Op, TypeSet kTypes>
class Scalar : public Elementwise {
 public:
  absl::Status Compute(OpContext& context) const override {
    Dispatch<kTypes>(context.input(0).dtype(), [&]<typename T>(T) {
      Map<Loadable<T>>(context, [](Loadable<T> x) { return Op::Apply(x); });
    });
    return absl::OkStatus();
  }
};

// An FP32 function that has a vector kernel. The constructor checks the attributes.
class Activated : public Elementwise {
 public:
  explicit Activated(NodeReader& node, std::initializer_list<const char*> parameters = {})
      : isa_(node.isa()), activation_(node.activation()) {
    for (const char* name : parameters) node.Find<float>(name);
  }

  absl::Status Compute(OpContext& context) const override {
    const auto* from = context.input(0).data<float>();
    auto* to = context.output().mutable_data<float>();
    context.parallel().For(context.output().size(), 2, [&](int64_t begin, int64_t end) {
      kernels::Activate(isa_, *activation_, {from + begin, 1, end - begin},
                        {to + begin, 1, end - begin});
    });
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override {
    return {activation_ ? "unary" : ""};
  }

 private:
  const kernels::Isa isa_;
  const std::optional<kernels::Activation> activation_;
};

// An operator that uses the vector kernel for FP32, and Op::Apply for any other type.
template <typename Op, TypeSet kTypes>
class Vector : public Activated {
 public:
  using Activated::Activated;

  absl::Status Compute(OpContext& context) const override {
    if (context.input(0).dtype() == DType::kFloat32) return Activated::Compute(context);
    return Scalar<Op, kTypes>().Compute(context);
  }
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
  template <typename T>
  static T Apply(T x) {
    if constexpr (std::is_floating_point_v<T>) return std::abs(x);
    return x < 0 ? Negate(x) : x;
  }
};

// The sign of a NaN is 0.
class Sign : public Scalar<Sign, kNumbers> {
 public:
  template <typename T>
  static T Apply(T x) {
    return static_cast<T>(int{x > T{0}} - int{x < T{0}});
  }
};

class Not : public Scalar<Not, kBools> {
 public:
  static uint8_t Apply(uint8_t x) { return x ^ 1; }
};

class IsNaN : public Scalar<IsNaN, kFloats> {
 public:
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kBool; }
  static bool Apply(auto x) { return std::isnan(x); }
};

class Relu : public Vector<Relu, kSigned> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::max<decltype(x)>(x, 0); }
};

class Sigmoid : public Vector<Sigmoid, kFloats> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return 1 / (1 + std::exp(-x)); }
};

class Tanh : public Vector<Tanh, kFloats> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::tanh(x); }
};

class Erf : public Vector<Erf, kFloats> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::erf(x); }
};

class Exp : public Vector<Exp, kFloats> {
 public:
  using Vector::Vector;
  static auto Apply(auto x) { return std::exp(x); }
};

class Gelu : public Activated {
 public:
  explicit Gelu(NodeReader& node) : Activated(node) {
    node.Choice<int>("approximate", {"none", "tanh"});
  }
};

class LeakyRelu : public Activated {
 public:
  explicit LeakyRelu(NodeReader& node) : Activated(node, {"alpha"}) {}
};

class Swish : public Activated {
 public:
  explicit Swish(NodeReader& node) : Activated(node, {"alpha"}) {}
};

class HardSigmoid : public Activated {
 public:
  explicit HardSigmoid(NodeReader& node) : Activated(node, {"alpha", "beta"}) {}
};

class HardSwish : public Activated {
  using Activated::Activated;
};

std::unique_ptr<Operator> MakeNeg(NodeReader& node) { return Make<Neg>(node); }
std::unique_ptr<Operator> MakeAbs(NodeReader& node) { return Make<Abs>(node); }
std::unique_ptr<Operator> MakeSign(NodeReader& node) { return Make<Sign>(node); }
std::unique_ptr<Operator> MakeNot(NodeReader& node) { return Make<Not>(node); }
std::unique_ptr<Operator> MakeIsNaN(NodeReader& node) { return Make<IsNaN>(node); }
std::unique_ptr<Operator> MakeRelu(NodeReader& node) { return Make<Relu>(node); }
std::unique_ptr<Operator> MakeSigmoid(NodeReader& node) { return Make<Sigmoid>(node); }
std::unique_ptr<Operator> MakeTanh(NodeReader& node) { return Make<Tanh>(node); }
std::unique_ptr<Operator> MakeErf(NodeReader& node) { return Make<Erf>(node); }
std::unique_ptr<Operator> MakeExp(NodeReader& node) { return Make<Exp>(node); }
std::unique_ptr<Operator> MakeGelu(NodeReader& node) { return Make<Gelu>(node); }
std::unique_ptr<Operator> MakeLeakyRelu(NodeReader& node) { return Make<LeakyRelu>(node); }
std::unique_ptr<Operator> MakeSwish(NodeReader& node) { return Make<Swish>(node); }
std::unique_ptr<Operator> MakeHardSigmoid(NodeReader& node) { return Make<HardSigmoid>(node); }
std::unique_ptr<Operator> MakeHardSwish(NodeReader& node) { return Make<HardSwish>(node); }

}  // namespace ragtime::ops

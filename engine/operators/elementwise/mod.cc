#include <algorithm>
#include <cmath>

#include "engine/framework/define.h"
#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {

// The result has the sign of the divisor or, with `fmod`, that of the dividend.
class Mod : public Elementwise {
 public:
  explicit Mod(NodeReader& node) : truncates_(node.Flag("fmod")) {}

  absl::Status Compute(OpContext& context) const override {
    const Tensor& divisors = context.input(1);
    return Dispatch<kNumbers>(divisors.dtype(), [&]<typename T>(T) {
      if (std::is_integral_v<T> &&
          std::count(divisors.data<T>(), divisors.data<T>() + divisors.size(), 0) > 0) {
        return Invalid("integer division by zero");
      }
      Zip<T, T>(context, context.input(0), divisors, [this](T a, T b) { return Apply(a, b); });
      return absl::OkStatus();
    });
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints shape) const override {
    return ZipSymbolicValues(in, shape, [this](const Dim& a, const Dim& b) {
      return a.is_number() && b.is_number() && b != 0
                 ? Apply(a.number(), b.number())
                 : Dim::Unknown(a.sources() | b.sources() | Dim::kData);
    });
  }

 private:
  template <typename T>
  T Apply(T a, T b) const {
    T rest = 0;
    if constexpr (std::is_floating_point_v<T>) {
      rest = std::fmod(a, b);
      if (!truncates_ && rest == 0) return std::copysign(rest, b);
    } else if (std::is_unsigned_v<T> || b != static_cast<T>(-1)) {  // a % -1 could overflow.
      rest = static_cast<T>(a % b);
    }
    return !truncates_ && rest != 0 && std::signbit(rest) != std::signbit(b)
               ? static_cast<T>(rest + b)
               : rest;
  }

  const bool truncates_;
};

std::unique_ptr<Operator> MakeMod(NodeReader& node) { return Make<Mod>(node); }

}  // namespace ragtime::ops

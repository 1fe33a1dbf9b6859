#include "engine/operators/elementwise/elementwise.h"
#include "engine/tensor/half.h"
#include "engine/tensor/small_types.h"

namespace ragtime::ops {

class Cast : public Elementwise {
 public:
  explicit Cast(NodeReader& node) {
    rounding_ = {node.Flag("saturate", true),
                 node.Choice<SmallRounding::Mode>("round_mode", {"up", "down", "nearest"})};
    const auto number = node.Require<int64_t>("to");
    to_ = DTypeNumbered(number, kAnyType | kSmallTypes).value_or(DType::kUndefined);
    if (to_ == DType::kUndefined) {
      node.Fail(Unsupported("casts to ONNX's element type {} are not supported", number));
    }
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const DType from = context.input(0).dtype();
    if (CastWithFloats<DType::kFloat16>(context) || CastWithFloats<DType::kBfloat16>(context))
      return absl::OkStatus();
    if (kHalves.Has(from)) {
      Write<uint16_t>(context, [from](uint16_t bits) { return HalfValue(from, bits); });
    } else if (kSmallTypes.Has(from)) {
      Write<uint8_t>(context, [from](uint8_t byte) { return SmallValue(from, byte); });
    } else {
      Dispatch<kComputable>(
          from, [&]<typename From>(From) { Write<Loadable<From>>(context, std::identity()); });
    }
    return absl::OkStatus();
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints /*shape*/) const override {
    std::vector<Dim> symbolic_values;
    if (to_ == DType::kBool) return symbolic_values;
    for (const Dim& element : in[0].Elements().value_or(Dims())) {
      const bool narrows = to_ == DType::kInt32 && element.is_number();
      symbolic_values.push_back(narrows ? static_cast<int32_t>(element.number()) : element);
    }
    return symbolic_values;
  }

 private:
  // A file of halves casts whole tensors to and from FP32. Returns false for any other cast.
  template <DType kHalf>
  bool CastWithFloats(OpContext& context) const {
    const DType from = context.input(0).dtype();
    const bool narrows = from == DType::kFloat32 && to_ == kHalf;
    const bool widens = from == kHalf && to_ == DType::kFloat32;
    if (narrows) Map<float>(context, [](float x) { return FloatToHalf<kHalf>(x); });
    if (widens) Map<uint16_t>(context, [](uint16_t bits) { return HalfToFloat<kHalf>(bits); });
    return narrows || widens;
  }

  template <typename From, typename Read>
  void Write(OpContext& context, const Read& read) const {
    if (kHalves.Has(to_)) {
      Map<From>(context, [&](From x) { return HalfBits(to_, static_cast<double>(read(x))); });
      return;
    }
    if (kSmallTypes.Has(to_)) {
      Map<From>(context,
                [&](From x) { return SmallByte(to_, static_cast<double>(read(x)), rounding_); });
      return;
    }
    Dispatch<kComputable>(to_, [&]<typename To>(To) {
      Map<From>(context, [&](From x) { return Convert<To>(read(x)); });
    });
  }

  DType to_;
  SmallRounding rounding_;
};

std::unique_ptr<Operator> MakeCast(NodeReader& node) { return Make<Cast>(node); }

}  // namespace ragtime::ops

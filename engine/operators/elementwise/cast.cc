#include "engine/operators/elementwise/elementwise.h"
#include "engine/tensor/half.h"

namespace ragtime::ops {

class Cast : public Elementwise {
 public:
  explicit Cast(NodeReader& node) {
    node.Ignore("saturate");  // Both concern only 8-bit floats.
    node.Ignore("round_mode");
    const auto number = node.Require<int64_t>("to");
    to_ = DTypeNumbered(number).value_or(DType::kUndefined);
    if (to_ == DType::kUndefined) {
      node.Fail(Unsupported("casts to ONNX's element type {} are not supported", number));
    }
  }

  DType OutputType(Facts /*in*/, int /*output*/) const override { return to_; }

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    const DType from = call.input(0).dtype();
    if (kHalves.Has(from)) {
      Write<uint16_t>(call, [from](uint16_t bits) { return HalfValue(from, bits); });
    } else {
      Dispatch<kComputable>(from, [&]<typename From>(From) { Write<From>(call, std::identity()); });
    }
    return absl::OkStatus();
  }

  std::vector<Dim> Contents(Facts in, Ints /*shape*/) const override {
    std::vector<Dim> contents;
    if (to_ == DType::kBool) return contents;
    for (const Dim& element : in[0].Elements().value_or(Dims())) {
      const bool narrows = to_ == DType::kInt32 && element.is_number();
      contents.push_back(narrows ? static_cast<int32_t>(element.number()) : element);
    }
    return contents;
  }

 private:
  template <typename From, typename Read>
  void Write(Call& call, const Read& read) const {
    if (kHalves.Has(to_))
      return Map<From>(call, [&](From x) { return HalfBits(to_, static_cast<double>(read(x))); });
    Dispatch<kComputable>(to_, [&]<typename To>(To) {
      Map<From>(call, [&](From x) { return Convert<To>(read(x)); });
    });
  }

  DType to_;
};

template Factory Make<Cast>;

}  // namespace ragtime::ops

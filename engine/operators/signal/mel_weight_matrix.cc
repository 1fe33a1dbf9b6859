#include <algorithm>
#include <cmath>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"

namespace ragtime::ops {

// The filters are triangles whose corners lie on whole bins, spaced as in ONNX's test data.
class MelWeightMatrix : public Operator {
 public:
  explicit MelWeightMatrix(NodeReader& node)
      : to_(DTypeNumbered(node.Int("output_datatype", 1)).value_or(DType::kUndefined)) {
    if (!kFloats.Has(to_))
      node.Fail(Unsupported("output_datatype must be one of {}", kFloats.ToString()));
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (const ValueInfo& input : in) RAGTIME_RETURN_IF_ERROR(CheckScalar(input, "each input"));
    for (const int i : {kLength, kBands, kRate}) {
      if (in[i].is_constant() && in[i].tensor->IntAt(0) < 1)
        return Invalid("input {} must be positive", i);
    }
    const auto size = [&](int i) { return in[i].Elements().value_or(Dims{Dim::Unknown()})[0]; };
    out[0].shape = {size(kLength) / 2 + 1, size(kBands)};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const auto given = [&](int i) { return context.input(i).DoubleAt(0); };
    const auto mel = [&](int i) { return 2595 * std::log10(1 + given(i) / 700); };
    const auto edge = [&](int64_t i) {
      const double place = mel(kLowest) + (mel(kHighest) - mel(kLowest)) / (given(kBands) + 2) *
                                              static_cast<double>(i);
      return std::floor((given(kLength) + 1) * 700 * (std::pow(10, place / 2595) - 1) /
                        given(kRate));
    };
    const int64_t bins = context.output().shape()[0], bands = context.output().shape()[1];
    Dispatch<kFloats>(to_, [&]<typename T>(T) {
      for (int64_t band = 0; band < bands; ++band) {
        const double low = edge(band), peak = edge(band + 1), high = edge(band + 2);
        for (int64_t bin = 0; bin < bins; ++bin) {
          const auto at = static_cast<double>(bin);
          const double weight = at == peak  ? 1
                                : at < peak ? (at - low) / (peak - low)
                                            : (high - at) / (high - peak);
          context.output().mutable_data<T>()[bin * bands + band] =
              static_cast<T>(std::max(weight, 0.0));
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  enum Input { kBands, kLength, kRate, kLowest, kHighest };

  const DType to_;
};

std::unique_ptr<Operator> MakeMelWeightMatrix(NodeReader& node) {
  return Make<MelWeightMatrix>(node);
}

}  // namespace ragtime::ops

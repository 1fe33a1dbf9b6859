#include <algorithm>
#include <cmath>

#include "engine/framework/define.h"

namespace ragtime::ops {

class RoiAlign : public Operator {
 public:
  explicit RoiAlign(NodeReader& node)
      : highest_(node.Choice<bool>("mode", {"avg", "max"})),
        centred_(!node.Choice<bool>("coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}) &&
                 node.opset() >= 16),
        height_(node.Int("output_height", 1)),
        width_(node.Int("output_width", 1)),
        samples_(node.Int("sampling_ratio", 0)),
        scale_(node.Float("spatial_scale", 1)) {
    if (height_ < 1 || width_ < 1 || samples_ < 0) node.Fail(Invalid("its sizes must be positive"));
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (in[0].rank() != 4 || in[0].shape[2] * in[0].shape[3] == 0 || in[2].rank() != 1 ||
        !MayEqual(in[1].shape, {in[2].shape[0], 4})) {
      return Invalid(
          "it needs images, and for each region four corners and the index of its image");
    }
    out[0].shape = {in[1].shape[0], in[0].shape[1], height_, width_};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(0).shape();
    float* to = context.output().mutable_data<float>();
    Pacer pacer(context.parallel());
    for (int64_t region = 0; region < context.input(2).size(); ++region) {
      const int64_t image = context.input(2).IntAt(region);
      if (image < 0 || image >= shape[0])
        return Invalid("region {} names image {} of {}", region, image, shape[0]);
      const float* corners = context.input(1).data<float>() + 4 * region;
      RAGTIME_ASSIGN_OR_RETURN(const Axis ys, Cut(corners[1], corners[3], height_, shape[2]));
      RAGTIME_ASSIGN_OR_RETURN(const Axis xs, Cut(corners[0], corners[2], width_, shape[3]));
      for (int64_t channel = 0; channel < shape[1]; ++channel) {
        const float* plane =
            context.input(0).data<float>() + (image * shape[1] + channel) * shape[2] * shape[3];
        for (int64_t bin = 0; bin < height_ * width_; ++bin) {
          if (!pacer.Continue(4 * ys.samples * xs.samples)) return absl::CancelledError();
          *to++ = Pool(plane, ys, bin / width_, xs, bin % width_);
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Axis {
    // The two pixels around one sample of a bin, with their weights.
    std::array<std::pair<int64_t, float>, 2> Around(int64_t bin, int64_t sample) const {
      const float place = start + (static_cast<float>(bin) + (static_cast<float>(sample) + 0.5F) /
                                                                 static_cast<float>(samples)) *
                                      step;
      if (!(place >= -1 && place <= static_cast<float>(size))) return {};
      const float inside = std::clamp(place, 0.0F, static_cast<float>(size - 1));
      const int64_t low = std::min(static_cast<int64_t>(inside), size - 1);
      const float past = inside - static_cast<float>(low);
      return {{{low, 1 - past}, {std::min(low + 1, size - 1), past}}};
    }

    float start, step;
    int64_t samples, size;
  };

  absl::StatusOr<Axis> Cut(float from, float to, int64_t bins, int64_t size) const {
    constexpr int64_t kMostSamples = 4096;
    const float extent = to * scale_ - from * scale_;
    const float step = (centred_ ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins);
    const int64_t samples = samples_ > 0 ? samples_ : Convert<int64_t>(std::ceil(step));
    if (samples > kMostSamples)
      return Exhausted("a bin would take more than {} samples along one axis", kMostSamples);
    return Axis{from * scale_ - (centred_ ? 0.5F : 0), step, std::max<int64_t>(samples, 0), size};
  }

  // As in ONNX's test data, max mode takes the largest weighted pixel, and not the largest
  // interpolated sample.
  float Pool(const float* plane, const Axis& ys, int64_t y, const Axis& xs, int64_t x) const {
    const int64_t count = ys.samples * xs.samples;
    float result = highest_ && count > 0 ? -std::numeric_limits<float>::infinity() : 0;
    for (int64_t sample = 0; sample < count; ++sample) {
      for (const auto& [row, y_weight] : ys.Around(y, sample / xs.samples)) {
        for (const auto& [column, x_weight] : xs.Around(x, sample % xs.samples)) {
          const float term = y_weight * x_weight * plane[row * xs.size + column];
          result = highest_ ? std::max(result, term) : result + term;
        }
      }
    }
    return highest_ || count == 0 ? result : result / static_cast<float>(count);
  }

  const bool highest_;
  const bool centred_;
  const int64_t height_, width_, samples_;
  const float scale_;
};

std::unique_ptr<Operator> MakeRoiAlign(NodeReader& node) { return Make<RoiAlign>(node); }

}  // namespace ragtime::ops

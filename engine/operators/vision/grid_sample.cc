#include <algorithm>
#include <cmath>

#include "engine/framework/define.h"

namespace ragtime::ops {

class GridSample : public Operator {
 public:
  explicit GridSample(NodeReader& node)
      : mode_(node.opset() < 20 ? node.Choice<Mode>("mode", {"bilinear", "nearest", "bicubic"})
                                : node.Choice<Mode>("mode", {"linear", "nearest", "cubic"})),
        padding_(node.Choice<Padding>("padding_mode", {"zeros", "border", "reflection"})),
        margin_(node.Flag("align_corners") ? 0 : 0.5) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims &x = in[0].shape, &grid = in[1].shape;
    if (x.size() < 3 || x.size() > 5 || grid.size() != x.size() ||
        DefinitelyUnequal(x[0], grid[0]) || DefinitelyUnequal(grid.back(), in[0].rank() - 2) ||
        NumElements(DimSpan(x).subspan(2)) == 0) {
      return Invalid("a grid of shape {} does not fit an input of shape {}", ToString(grid),
                     ToString(x));
    }
    out[0].shape = {x[0], x[1]};
    out[0].shape.insert(out[0].shape.end(), grid.begin() + 1, grid.end() - 1);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int64_t axes = context.input(0).rank() - 2, plane = CountElements(shape, 2),
                  points = CountElements(context.output().shape(), 2);
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T) {
      context.parallel().For(shape[0] * points, 4 * shape[1], [&](int64_t begin, int64_t end) {
        for (int64_t point = begin; point < end; ++point) {
          Taps taps = {{0, 1}};
          for (int64_t axis = 0; axis < axes; ++axis)
            taps = Spread(taps, context.input(1).data<T>()[(point + 1) * axes - 1 - axis],
                          shape[2 + axis]);
          for (int64_t channel = point / points * shape[1], last = channel + shape[1];
               channel < last; ++channel) {
            double sum = 0;
            for (const auto& [offset, weight] : taps)
              sum += weight * context.input(0).data<T>()[channel * plane + offset];
            context.output().mutable_data<T>()[channel * points + point % points] =
                static_cast<T>(sum);
          }
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  enum Mode { kLinear, kNearest, kCubic };
  enum Padding { kZeros, kBorder, kReflection };
  using Taps = absl::InlinedVector<std::pair<int64_t, double>, 16>;  // Offsets and their weights.

  // Extends the taps along one more axis. `place` is the grid's coordinate, which runs from -1 to
  // 1.
  Taps Spread(const Taps& taps, double place, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    const double span = last + 2 * margin_;
    double centre = (place + 1) / 2 * span - margin_;
    if (mode_ == kNearest) centre = std::nearbyint(centre);
    const int reach = mode_ == kCubic ? 2 : mode_ == kLinear ? 1 : 0;
    Taps spread;
    for (int step = std::min(1 - reach, 0); step <= reach; ++step) {
      double index = std::floor(centre) + step;
      const double weight = Weight(std::abs(centre - index));
      if (padding_ == kReflection && span > 0)
        index = std::abs(std::remainder(index + margin_, 2 * span)) - margin_;
      if (padding_ != kZeros) index = std::clamp(index, 0.0, last);
      if (!(index >= 0 && index <= last)) continue;
      for (const auto& [offset, before] : taps)
        spread.emplace_back(offset * size + static_cast<int64_t>(index), before * weight);
    }
    return spread;
  }

  double Weight(double distance) const {
    if (mode_ != kCubic) return 1 - distance;
    constexpr double kA = -0.75;
    return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                         : kA * (((distance - 5) * distance + 8) * distance - 4);
  }

  const Mode mode_;
  const Padding padding_;
  const double margin_;  // The distance from the centre of the first pixel to the coordinate -1.
};

std::unique_ptr<Operator> MakeGridSample(NodeReader& node) { return Make<GridSample>(node); }

}  // namespace ragtime::ops

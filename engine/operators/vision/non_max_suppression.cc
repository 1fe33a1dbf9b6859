#include <algorithm>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"
#include "engine/operators/index/sort.h"

namespace ragtime::ops {

class NonMaxSuppression : public Operator {
 public:
  explicit NonMaxSuppression(NodeReader& node) : centred_(node.Flag("center_point_box")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (in[kScores].rank() != 3 ||
        !MayEqual(in[kBoxes].shape, {in[kScores].shape[0], in[kScores].shape[2], 4})) {
      return Invalid("boxes of shape {} do not fit scores of shape {}", ToString(in[kBoxes].shape),
                     ToString(in[kScores].shape));
    }
    for (const int i : {kMost, kMostOverlap, kLeastScore})
      RAGTIME_RETURN_IF_ERROR(CheckScalar(in[i], "each limit"));
    out[0].shape = {Dim::Unknown(), 3};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(kScores).shape();
    const int64_t count = shape[2],
                  most = context.has_input(kMost)
                             ? std::clamp<int64_t>(context.input(kMost).IntAt(0), 0, count)
                             : 0;
    const auto limit = [&](int i, float fallback) {
      return context.has_input(i) ? *context.input(i).data<float>() : fallback;
    };
    const float most_overlap = limit(kMostOverlap, 0),
                least_score = limit(kLeastScore, -std::numeric_limits<float>::infinity());
    RAGTIME_ASSIGN_OR_RETURN(Tensor chosen,
                             context.AllocateOutput(DType::kInt64, {shape[0], shape[1], most, 3}));
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kInt64, {count}));

    int64_t* to = chosen.mutable_data<int64_t>();
    Pacer pacer(context.parallel());
    for (int64_t line = 0; most > 0 && line < shape[0] * shape[1] && pacer.Continue(count);
         ++line) {
      const float* scores = context.input(kScores).data<float>() + line * count;
      const float* boxes = context.input(kBoxes).data<float>() + line / shape[1] * count * 4;
      int64_t* best = scratch.mutable_data<int64_t>();
      std::iota(best, best + count, 0);
      int64_t* end =
          std::remove_if(best, best + count, [&](int64_t i) { return !(scores[i] > least_score); });
      const auto before = [&](int64_t a, int64_t b) {
        return scores[a] == scores[b] ? a < b : scores[a] > scores[b];
      };
      SortIndices(best, end - best, end, before, pacer);
      for (int64_t taken = 0; taken < most && best < end && pacer.Continue(end - best);
           ++taken, ++best) {
        to = std::copy_n(std::array{line / shape[1], line % shape[1], *best}.begin(), 3, to);
        end = std::remove_if(best + 1, end, [&](int64_t i) {
          return Overlap(boxes + 4 * *best, boxes + 4 * i) > most_overlap;
        });
      }
    }
    context.output() = chosen.Reshaped({(to - chosen.data<int64_t>()) / 3, 3});
    return absl::OkStatus();
  }

 private:
  enum Input { kBoxes, kScores, kMost, kMostOverlap, kLeastScore };

  // The intersection over the union.
  float Overlap(const float* a, const float* b) const {
    const auto span = [&](const float* box) -> std::pair<float, float> {
      return centred_ ? std::pair(box[0] - box[2] / 2, box[0] + box[2] / 2)
                      : std::pair<float, float>(std::minmax(box[0], box[2]));
    };
    float shared = 1, a_area = 1, b_area = 1;
    for (const int axis : {0, 1}) {
      const auto [a_low, a_high] = span(a + axis);
      const auto [b_low, b_high] = span(b + axis);
      shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
      a_area *= a_high - a_low;
      b_area *= b_high - b_low;
    }
    return shared > 0 ? shared / (a_area + b_area - shared) : 0;
  }

  const bool centred_;
};

std::unique_ptr<Operator> MakeNonMaxSuppression(NodeReader& node) {
  return Make<NonMaxSuppression>(node);
}

}  // namespace ragtime::ops

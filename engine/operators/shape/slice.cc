#include <algorithm>
#include <numeric>

#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {
namespace {

// What is taken from one axis.
struct Cut {
  Dim count;
  int64_t first = 0;
  int64_t step = 1;
};
using Cuts = absl::InlinedVector<Cut, 5>;

Cut CutAxis(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  const uint8_t sources = size.sources() | start.sources() | end.sources() | step.sources();
  if (sources != 0) {
    const bool to_end = end == size || (end.is_number() && end.number() >= kMaxElements);
    return {start == 0 && step == 1 && to_end ? size : Dim::Unknown(sources)};
  }
  const int64_t length = size.number();
  if (length == 0) return {0};
  const int64_t stride = std::clamp(step.number(), -length, length);
  const auto place = [&](const Dim& index, int64_t low, int64_t high) {
    return std::clamp(index.number() + (index.number() < 0 ? length : 0), low, high);
  };
  const int64_t first = place(start, 0, stride > 0 ? length : length - 1);
  const int64_t span =
      stride > 0 ? place(end, 0, length) - first : first - place(end, -1, length - 1);
  return {span > 0 ? (span - 1) / std::abs(stride) + 1 : 0, first, stride};
}

}  // namespace

class Slice : public Operator {
 public:
  explicit Slice(NodeReader& node)
      : starts_(node, "starts", 1),
        ends_(node, "ends", 2),
        axes_(node, "axes", 3),
        steps_(node, "steps", 4) {
    if (!starts_.given() || !ends_.given()) node.Fail(Invalid("it needs starts and ends"));
  }

  bool ForwardsElements(int input) const override { return input == 0; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Cuts> cuts, CutsFor(in));
    if (!cuts) return Unranked(out);
    for (const Cut& cut : *cuts) out[0].shape.push_back(cut.count);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<Cuts> cuts, CutsFor(context.InputInfos()));
    const Tensor& from = context.input(0);
    Tensor& to = context.output();
    Strides strides = DenseStrides(from.shape());
    int64_t offset = 0;
    for (int i = 0; i < from.rank(); ++i) {
      offset += (*cuts)[i].first * strides[i];
      strides[i] *= (*cuts)[i].step;
    }
    const int64_t bytes = ElementBytes(from.dtype());
    CopyStrided(context.parallel(), to.shape(), bytes, from.data() + offset * bytes, strides,
                to.mutable_data(), DenseStrides(to.shape()));
    return absl::OkStatus();
  }

 private:
  // Returns nullopt if it is not known which axes are sliced.
  absl::StatusOr<std::optional<Cuts>> CutsFor(ValueInfos in) const {
    const std::optional<Dims> starts = starts_.Elements(in);
    const std::optional<Dims> ends = ends_.Elements(in);
    std::optional<Shape> given_axes = axes_.Numbers(in);
    std::optional<Dims> steps = steps_.Elements(in);
    if (!starts || !ends || !given_axes || !steps) return std::nullopt;
    const size_t count = starts->size();
    if (!steps_.given()) steps->assign(count, 1);
    if (!axes_.given()) {
      given_axes->resize(count);
      std::iota(given_axes->begin(), given_axes->end(), 0);
    }
    if (ends->size() != count || given_axes->size() != count || steps->size() != count) {
      return Invalid("starts, ends, axes and steps differ in length");
    }
    RAGTIME_ASSIGN_OR_RETURN(const Shape axes, ResolveAxes(*given_axes, in[0].rank()));

    Cuts cuts;
    for (const Dim& size : in[0].shape) cuts.push_back({size});
    for (size_t i = 0; i < count; ++i) {
      if ((*steps)[i] == 0) return Invalid("a slice's step cannot be 0");
      cuts[axes[i]] = CutAxis(in[0].shape[axes[i]], (*starts)[i], (*ends)[i], (*steps)[i]);
    }
    return cuts;
  }

  const IntList starts_;
  const IntList ends_;
  const IntList axes_;
  const IntList steps_;
};

std::unique_ptr<Operator> MakeSlice(NodeReader& node) { return Make<Slice>(node); }

}  // namespace ragtime::ops

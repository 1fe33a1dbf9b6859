#include <algorithm>
#include <cmath>
#include <compare>
#include <cstring>
#include <numeric>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"
#include "engine/operators/index/sort.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {

// NaNs are equal to each other, and come last.
class Unique : public Operator {
 public:
  explicit Unique(NodeReader& node)
      : axis_(node.Find<int64_t>("axis")), sorted_(node.Flag("sorted", true)) {}

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kInt64;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (ValueInfo& info : out) info.shape = {Dim::Unknown()};
    if (!axis_) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(*axis_, in[0].rank()));
    out[0].shape = in[0].shape;
    out[0].shape[axis] = Dim::Unknown();
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor x =
        axis_ ? context.input(0) : context.input(0).Reshaped({context.input(0).size()});
    const int axis = AxisIn(x, axis_.value_or(0));
    const int64_t length = x.shape()[axis];
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kInt64, {4, length}));
    int64_t* order = scratch.mutable_data<int64_t>();
    int64_t *first_equal = order + length, *firsts = first_equal + length,
            *places = firsts + length;

    const auto before = [&](int64_t a, int64_t b) {
      const std::weak_ordering ordering = Compare(x, axis, a, b);
      return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
    };
    Pacer pacer(context.parallel());
    std::iota(order, order + length, 0);
    SortIndices(order, length, order + length, before, pacer);
    int64_t count = 0;
    for (int64_t i = 0; i < length; ++i) {
      if (!pacer.Continue(1)) return absl::CancelledError();
      if (i == 0 || std::is_neq(Compare(x, axis, order[i - 1], order[i])))
        firsts[count++] = order[i];
      first_equal[order[i]] = firsts[count - 1];
    }
    if (!sorted_) SortIndices(firsts, count, firsts + count, std::less(), pacer);
    for (int64_t i = 0; i < count; ++i) places[firsts[i]] = i;

    Shape shape = x.shape();
    shape[axis] = count;
    RAGTIME_ASSIGN_OR_RETURN(context.output(), context.AllocateOutput(x.dtype(), shape));
    if (x.size() > 0) Take(context.parallel(), x, axis, Ints(firsts, count), context.output());
    enum Output { kFirsts = 1, kPlaces, kCounts };
    for (int output = 1; output < context.output_count(); ++output) {
      RAGTIME_ASSIGN_OR_RETURN(
          context.output(output),
          context.AllocateOutput(DType::kInt64, {output == kPlaces ? length : count}));
      auto* to = context.output(output).mutable_data<int64_t>();
      for (int64_t i = 0; i < count; ++i) to[i] = output == kFirsts ? firsts[i] : 0;
      for (int64_t i = 0; i < length && output != kFirsts; ++i) {
        const int64_t place = places[first_equal[i]];
        if (output == kPlaces) {
          to[i] = place;
        } else {
          ++to[place];
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  // Compares two slices, element by element.
  static std::weak_ordering Compare(const Tensor& x, int axis, int64_t a, int64_t b) {
    const int64_t inner = CountElements(x.shape(), axis + 1), stride = x.shape()[axis] * inner;
    return Dispatch<kComputable>(x.dtype(), [&]<typename T>(T) {
      for (const T *from = x.data<T>(), *end = from + x.size(); from < end; from += stride) {
        for (int64_t i = 0; i < inner; ++i) {
          const T left = from[a * inner + i], right = from[b * inner + i];
          if (left != right && !(std::isnan(left) && std::isnan(right)))
            return left < right || std::isnan(right) ? std::weak_ordering::less
                                                     : std::weak_ordering::greater;
        }
      }
      return std::weak_ordering::equivalent;
    });
  }

  const std::optional<int64_t> axis_;
  const bool sorted_;
};

std::unique_ptr<Operator> MakeUnique(NodeReader& node) { return Make<Unique>(node); }

}  // namespace ragtime::ops

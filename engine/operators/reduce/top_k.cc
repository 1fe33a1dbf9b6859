// TopK, ArgMax and ArgMin.

#include <algorithm>
#include <numeric>

#include "engine/framework/define.h"
#include "engine/operators/index/sort.h"
#include "engine/tensor/lines.h"

namespace ragtime::ops {

class TopK : public Operator {
 public:
  explicit TopK(NodeReader& node)
      : axis_(node.Int("axis", -1)), largest_(node.Flag("largest", true)) {
    node.Ignore("sorted");  // The outputs are always sorted.
    if (!node.has_input(1)) count_ = node.Require<int64_t>("k");
    if (node.output_count() != 2) node.Fail(Invalid("it must have two outputs"));
  }

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kInt64;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[1], "k"));
    const Dim count = count_ ? *count_ : in[1].Elements().value_or(Dims{Dim::Unknown()})[0];
    const Dim& size = in[0].shape[axis];
    if (count.is_number() &&
        (count.number() < 0 || (size.is_number() && count.number() > size.number()))) {
      return Invalid("cannot take the top {} of {}", count.number(), size.ToString());
    }
    out[0].shape = in[0].shape;
    out[0].shape[axis] = count;
    out[1].shape = out[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Lines from(x.shape(), AxisIn(x, axis_));
    const Lines to(context.output().shape(), AxisIn(x, axis_));
    const Parallel::Split split = context.parallel().Divide(from.count, 8 * from.length);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             context.Allocate(DType::kInt64, {split.threads, from.length}));
    Dispatch<kWideNumbers | TypeSet{DType::kUint64}>(x.dtype(), [&]<typename T>(T) {
      context.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
        auto* order = scratch.mutable_data<int64_t>() + thread * from.length;
        Serial serial(context.parallel());
        Pacer pacer(serial);
        for (int64_t line = begin; line < end && pacer.Continue(to.length); ++line) {
          const T* values = x.data<T>() + from.At(line, 0);
          const auto value = [&](int64_t i) { return values[i * from.stride]; };
          const auto before = [&](int64_t a, int64_t b) {
            const bool above = Above(value(a), value(b));
            return above == Above(value(b), value(a)) ? a < b : above == largest_;
          };
          std::iota(order, order + from.length, 0);
          SortIndices(order, to.length, order + from.length, before, pacer);
          for (int64_t i = 0; i < to.length; ++i) {
            context.output(0).mutable_data<T>()[to.At(line, i)] = value(order[i]);
            context.output(1).mutable_data<int64_t>()[to.At(line, i)] = order[i];
          }
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
  const bool largest_;
  std::optional<int64_t> count_;  // Old opsets give k as an attribute.
};

namespace {

template <bool kLargest>
class ArgExtreme : public Operator {
 public:
  explicit ArgExtreme(NodeReader& node)
      : axis_(node.Int("axis", 0)),
        keep_(node.Flag("keepdims", true)),
        last_(node.Flag("select_last_index")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    Dims& shape = out[0].shape = in[0].shape;
    if (shape[axis] == 0) return Invalid("axis {} has no elements", axis);
    shape[axis] = 1;
    if (!keep_) shape.erase(shape.begin() + axis);
    return absl::OkStatus();
  }

  std::optional<int> RowRank(ValueInfos in) const override { return AxesFrom(axis_, in[0]); }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Lines lines(x.shape(), AxisIn(x, axis_));
    Dispatch<kNumbers>(x.dtype(), [&]<typename T>(T) {
      const auto beats = [](T a, T b) { return kLargest ? Above(a, b) : Above(b, a); };
      context.parallel().For(lines.count, 2 * lines.length, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          const T* values = x.data<T>() + lines.At(line, 0);
          int64_t best = 0;
          T held = values[0];
          for (int64_t i = 1; i < lines.length; ++i) {
            const T next = values[i * lines.stride];
            if (last_ ? beats(held, next) : !beats(next, held)) continue;
            best = i;
            held = next;
          }
          context.output().mutable_data<int64_t>()[line] = best;
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
  const bool keep_;
  const bool last_;
};

}  // namespace

class ArgMax : public ArgExtreme<true> {
  using ArgExtreme::ArgExtreme;
};
class ArgMin : public ArgExtreme<false> {
  using ArgExtreme::ArgExtreme;
};

std::unique_ptr<Operator> MakeTopK(NodeReader& node) { return Make<TopK>(node); }
std::unique_ptr<Operator> MakeArgMax(NodeReader& node) { return Make<ArgMax>(node); }
std::unique_ptr<Operator> MakeArgMin(NodeReader& node) { return Make<ArgMin>(node); }

}  // namespace ragtime::ops

// The Reduce family, and the global pools.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

// The base of the reductions, which has their axes and their shape rule.
class Reduction : public Operator {
 public:
  explicit Reduction(NodeReader& node)
      : axes_(node, "axes", 1),
        keep_(node.Flag("keepdims", true)),
        none_means_none_(node.Flag("noop_with_empty_axes")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (!axes_.Numbers(in)) return Unranked(out);
    RAGTIME_ASSIGN_OR_RETURN(const Shape axes, Axes(in));
    for (int i = 0; i < in[0].rank(); ++i) {
      const bool reduced = std::ranges::count(axes, i) > 0;
      if (keep_ || !reduced) out[0].shape.push_back(reduced ? 1 : in[0].shape[i]);
    }
    return absl::OkStatus();
  }

  std::optional<int> RowRank(ValueInfos in) const override {
    if (!in[0].has_rank || (in[1].present() && !in[1].is_constant())) return std::nullopt;
    const absl::StatusOr<Shape> axes = Axes(in);
    if (!axes.ok() || axes->empty()) return std::nullopt;
    return in[0].rank() - std::ranges::min(*axes);
  }

 protected:
  absl::StatusOr<Shape> Axes(ValueInfos in) const {
    Shape axes = axes_.Numbers(in).value_or(Shape());
    if (axes.empty() && !none_means_none_) {
      for (int axis = first_axis_; axis < in[0].rank(); ++axis) axes.push_back(axis);
    }
    return ResolveAxes(axes, in[0].rank());
  }

  int first_axis_ = 0;  // A node that names no axes reduces all from this one on.

 private:
  const IntList axes_;
  const bool keep_;
  const bool none_means_none_;
};

// Op gives Start, Add and Finish, on doubles for floats and on int64_t for integers. Each result
// takes its elements in row-major order.
template <typename Op>
class Reduce : public Reduction {
 public:
  using Reduction::Reduction;

  static constexpr TypeSet kTypes = kWideNumbers;
  static auto Finish(auto total, int64_t /*count*/) { return total; }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    RAGTIME_ASSIGN_OR_RETURN(const Shape axes, Axes(context.InputInfos()));
    Shape kept = x.shape();
    for (const int64_t axis : axes) kept[axis] = 1;
    const int64_t results = context.output().size();

    return Dispatch<Op::kTypes>(x.dtype(), [&]<typename T>(T) -> absl::Status {
      using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
      RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(kDTypeOf<Total>, kept));
      auto* totals = scratch.mutable_data<Total>();
      std::fill_n(totals, results, Op::template Start<T>());
      const auto add = [&](const Walk::Run& run) {
        const T* from = x.data<T>() + run.position;
        Total* to = totals + run.offsets[0];
        const int64_t count = run.count;
        if (run.steps[0] == 0) {
          *to = std::accumulate(from, from + count, *to,
                                [](Total total, Total x) { return Op::Add(total, x); });
          return;
        }
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) to[i] = Op::Add(to[i], static_cast<Total>(from[i]));
      };
      const Walk walk(x.shape(), {BroadcastStrides(kept, x.rank())});
      Serial(context.parallel()).For(walk.size(), 1, [&](int64_t begin, int64_t end) {
        walk.Visit(begin, end, add);
      });
      std::transform(totals, totals + results, context.output().mutable_data<T>(),
                     [count = x.size() / results](Total total) {
                       return Convert<T>(Op::Finish(total, count));
                     });
      return absl::OkStatus();
    });
  }
};

template <typename Op>
class Summing : public Reduce<Op> {
 public:
  using Reduce<Op>::Reduce;
  template <typename T>
  static T Start() {
    return 0;
  }
  template <typename T>
  static T Add(T total, T x) {
    return static_cast<T>(static_cast<Wrapping<T>>(total) + static_cast<Wrapping<T>>(x));
  }
};

template <typename T>
T Times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

class ReduceSum : public Summing<ReduceSum> {
  using Summing::Summing;
};

class ReduceMean : public Summing<ReduceMean> {
 public:
  using Summing::Summing;
  static double Finish(double total, int64_t count) { return total / static_cast<double>(count); }
  static int64_t Finish(int64_t total, int64_t count) { return count > 0 ? total / count : 0; }
};

class ReduceL2 : public Summing<ReduceL2> {
 public:
  using Summing::Summing;
  static auto Add(auto total, auto x) { return Summing::Add(total, Times(x, x)); }
  static double Finish(auto total, int64_t /*count*/) { return std::sqrt(total); }
};

class ReduceProd : public Reduce<ReduceProd> {
 public:
  using Reduce::Reduce;
  template <typename T>
  static T Start() {
    return 1;
  }
  static auto Add(auto total, auto x) { return Times(total, x); }
};

class ReduceMax : public Reduce<ReduceMax> {
 public:
  using Reduce::Reduce;
  static constexpr TypeSet kTypes = kWideNumbers | kInt8Types | kBools;
  template <typename T>
  static T Start() {
    return std::is_same_v<T, bool> ? T{} : Convert<T>(-kInfinity);
  }
  static auto Add(auto best, auto x) { return x > best || std::isnan(x) ? x : best; }
};

class ReduceMin : public Reduce<ReduceMin> {
 public:
  using Reduce::Reduce;
  static constexpr TypeSet kTypes = kWideNumbers | kInt8Types | kBools;
  template <typename T>
  static T Start() {
    return Convert<T>(kInfinity);
  }
  static auto Add(auto best, auto x) { return x < best || std::isnan(x) ? x : best; }
};

template <typename Op>
class Global : public Op {
 public:
  explicit Global(NodeReader& node) : Op(node) { this->first_axis_ = 2; }
};

std::unique_ptr<Operator> MakeGlobalAveragePool(NodeReader& node) {
  return Make<Global<ReduceMean>>(node);
}
std::unique_ptr<Operator> MakeGlobalMaxPool(NodeReader& node) {
  return Make<Global<ReduceMax>>(node);
}
std::unique_ptr<Operator> MakeReduceSum(NodeReader& node) { return Make<ReduceSum>(node); }
std::unique_ptr<Operator> MakeReduceMean(NodeReader& node) { return Make<ReduceMean>(node); }
std::unique_ptr<Operator> MakeReduceL2(NodeReader& node) { return Make<ReduceL2>(node); }
std::unique_ptr<Operator> MakeReduceProd(NodeReader& node) { return Make<ReduceProd>(node); }
std::unique_ptr<Operator> MakeReduceMax(NodeReader& node) { return Make<ReduceMax>(node); }
std::unique_ptr<Operator> MakeReduceMin(NodeReader& node) { return Make<ReduceMin>(node); }

}  // namespace ragtime::ops

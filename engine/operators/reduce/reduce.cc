// The Reduce family, and the global pools.

#include <algorithm>
#include <cmath>
#include <limits>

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

// Op gives Start, Term, Add and Finish, on doubles for floats and on int64_t for integers. Threads
// divide the results. The order of a result's terms depends only on the reduced axes and on those
// after them.
template <typename Op>
class Reduce : public Reduction {
 public:
  using Reduction::Reduction;

  static constexpr TypeSet kTypes = kWideNumbers;
  static auto Term(auto x) { return x; }
  static auto Finish(auto total, int64_t /*count*/) { return total; }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    RAGTIME_ASSIGN_OR_RETURN(const Shape axes, Axes(context.InputInfos()));
    Shape kept = x.shape(), reduced(x.rank(), 1);
    for (const int64_t axis : axes) reduced[axis] = x.shape()[axis];
    for (const int64_t axis : axes) kept[axis] = 1;
    const Strides strides = DenseStrides(x.shape());
    const Walk results(kept, {strides}), terms(reduced, {strides});

    // Neighbouring results that read neighbouring elements are computed side by side. Each thread
    // then takes whole cache lines, and as many in a row as it can.
    const bool side_by_side = results.axes()[0].strides[0] == 1;
    const int64_t group = side_by_side ? 2 * kLanes : 1;
    Parallel& parallel = context.parallel();
    const Parallel::Split split =
        parallel.Divide((results.size() + group - 1) / group, group * terms.size(), 1);
    Dispatch<Op::kTypes>(x.dtype(), [&]<typename T>(T) {
      parallel.For(split, [&](int /*thread*/, int64_t begin, int64_t end) {
        Serial serial(parallel);
        Pacer pacer(serial);
        results.Visit(
            begin * group, std::min(end * group, results.size()), [&](const Walk::Run& run) {
              const T* from = x.data<T>() + run.offsets[0];
              T* to = context.output().mutable_data<T>() + run.position;
              const int64_t batch = side_by_side ? kTotalsInCache : 1;
              for (int64_t i = 0; i < run.count; i += batch) {
                if (side_by_side) {
                  ReduceColumns(terms, from + i, to + i, std::min(batch, run.count - i), pacer);
                } else {
                  to[i] = ReduceRuns(terms, from + i * run.steps[0], pacer);
                }
              }
            });
      });
    });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  using Total = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

  static constexpr int64_t kLanes = 8;
  static constexpr int64_t kTotalsInCache = 1 << 10;
  static constexpr int64_t kRowsAtOnce = 16;

  // Adds `rows` rows, which lie `stride` apart, to kWidth totals that stay in registers meanwhile.
  template <int kWidth, typename T>
  static void AddRows(const T* from, int64_t rows, int64_t stride, Total<T>* totals) {
    Total<T> lanes[kWidth];
    std::copy_n(totals, kWidth, lanes);
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 8
      for (int i = 0; i < kWidth; ++i)
        lanes[i] = Op::Add(lanes[i], Op::Term(static_cast<Total<T>>(from[row * stride + i])));
    }
    std::copy_n(lanes, kWidth, totals);
  }

  // Computes `count` consecutive results, each of which takes its terms in row-major order.
  template <typename T>
  static void ReduceColumns(const Walk& terms, const T* from, T* to, int64_t count, Pacer& pacer) {
    Total<T> totals[kTotalsInCache];
    std::fill_n(totals, count, Op::template Start<T>());
    terms.Visit([&](const Walk::Run& run) {
      const int64_t stride = run.steps[0];
      for (int64_t row = 0; row < run.count && pacer.Continue(kRowsAtOnce * count);
           row += kRowsAtOnce) {
        const T* block = from + run.offsets[0] + row * stride;
        const int64_t rows = std::min(kRowsAtOnce, run.count - row);
        int64_t i = 0;
        for (; i + kLanes <= count; i += kLanes)
          AddRows<kLanes>(block + i, rows, stride, totals + i);
        for (; i < count; ++i) AddRows<1>(block + i, rows, stride, totals + i);
      }
    });
    for (int64_t i = 0; i < count; ++i) to[i] = Convert<T>(Op::Finish(totals[i], terms.size()));
  }

  // Computes one result, whose terms lie in dense runs. They are dealt out to the lanes, but for
  // the last few of a run.
  template <typename T>
  static T ReduceRuns(const Walk& terms, const T* from, Pacer& pacer) {
    constexpr int64_t kPiece = 4 << 10;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an INT8 is a number.
    Total<T> lanes[kLanes], total = Op::template Start<T>();
    std::fill_n(lanes, kLanes, total);
    terms.Visit([&](const Walk::Run& run) {
      for (int64_t at = 0; at < run.count; at += kPiece) {
        const int64_t count = std::min(kPiece, run.count - at), rest = count % kLanes;
        if (!pacer.Continue(count)) return;
        const T* piece = from + run.offsets[0] + at;
        AddRows<kLanes>(piece, count / kLanes, kLanes, lanes);
        AddRows<1>(piece + count - rest, rest, 1, &total);
      }
    });
    for (const Total<T> lane : lanes) total = Op::Add(total, lane);
    return Convert<T>(Op::Finish(total, terms.size()));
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
  static auto Term(auto x) { return Times(x, x); }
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

// ragtime.Forest, which engine/framework/ml.h describes.

#include "engine/framework/ml.h"
#include "engine/operators/ml/row_function.h"

namespace ragtime::ops {
namespace {

// A walk down one tree is a chain of loads, with a branch at each that no predictor can guess. So
// this many walks take their steps together, without branches, and each prefetches its next node. A
// large forest does not fit the cache, and a few rows share next to none of its nodes.
constexpr int kWalks = 256;

template <typename T, bool kIsPlain>
class Walker {
 public:
  using Node = ForestNode<T>;

  Walker(const OpContext& context, Aggregate aggregate)
      : nodes_(context.input(ForestInput::kNodes).data<Node>()),
        weights_(context.input(ForestInput::kWeights).data<LeafWeight<T>>()),
        sets_(context.input(ForestInput::kSets).data<T>()),
        aggregate_(aggregate) {}

  // All the rows go down one tree before the next, which keeps that tree in the cache. Each row
  // still meets the trees in order, so its totals have the same bits in any company.
  void Run(int32_t trees, const T* rows, int64_t count, int64_t features, double* totals,
           int64_t stride) const {
    for (int64_t tree = 0, row = 0; tree < trees;) {
      int32_t places[kWalks];
      const T* values[kWalks];
      double* sums[kWalks];
      int walks = 0;
      while (walks < kWalks && tree < trees) {
        places[walks] = static_cast<int32_t>(tree);
        values[walks] = rows + row * features;
        sums[walks++] = totals + row * stride;
        if (++row < count) continue;
        row = 0;
        ++tree;
      }
      WalkToLeaves(walks, values, places);
      for (int i = 0; i < walks; ++i) __builtin_prefetch(weights_ + nodes_[places[i]].first);
      for (int i = 0; i < walks; ++i) AddLeaf(nodes_[places[i]], sums[i]);
    }
  }

 private:
  bool Passes(const Node& node, T value) const {
    if (kIsPlain || node.test == Node::kGreater)
      return (value > node.threshold) | (std::isnan(value) & node.nan_passes);
    if (std::isnan(value)) return node.nan_passes;
    if (node.test != Node::kNotInSet) return node.test == Node::kAlways || value != node.threshold;
    const T* member = sets_ + node.first;
    while (*member < value) ++member;
    return *member != value;
  }

  void WalkToLeaves(int walks, const T* const* values, int32_t* places) const {
    for (int32_t moved = 1; moved != 0;) {
      moved = 0;
#pragma GCC unroll 4
      for (int i = 0; i < walks; ++i) {
        const Node& node = nodes_[places[i]];
        const int32_t next = node.left + Passes(node, values[i][node.feature]);
        moved |= next ^ places[i];
        places[i] = next;
        __builtin_prefetch(nodes_ + next);
      }
    }
  }

  void AddLeaf(const Node& leaf, double* totals) const {
    for (const LeafWeight<T>* each = weights_ + leaf.first;; ++each) {
      double& total = totals[each->target];
      if (aggregate_ <= Aggregate::kSum) {
        total += each->weight;
      } else {
        total = aggregate_ == Aggregate::kMin ? std::fmin(total, each->weight)
                                              : std::fmax(total, each->weight);
      }
      if (each->is_last) return;
    }
  }

  const Node* const nodes_;
  const LeafWeight<T>* const weights_;
  const T* const sets_;
  const Aggregate aggregate_;
};

class Forest : public RowFunction {
 public:
  explicit Forest(NodeReader& node)
      : trees_(static_cast<int32_t>(node.Require<int64_t>("trees"))),
        features_(node.Require<int64_t>("features")),
        aggregate_(static_cast<Aggregate>(node.Require<int64_t>("aggregate"))),
        is_plain_(node.Flag("is_plain")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(InferRows(in[0], in[ForestInput::kBases].shape[0], out[0]));
    const Dim& width = in[0].shape.back();
    if (!width.is_number() || width.number() >= features_) return absl::OkStatus();
    return Invalid("its trees read {} features, but a row has {}", features_, width.number());
  }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"forest"}; }

  absl::Status Compute(OpContext& context) const override {
    constexpr int64_t kCostOfWalk = 16;
    const int64_t rows = CountRows(context.input(0));
    const int64_t stride = context.output().shape().back() + 1;
    RAGTIME_ASSIGN_OR_RETURN(Tensor totals, context.Allocate(DType::kFloat64, {rows, stride}));
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T) {
      context.parallel().For(rows, kCostOfWalk * trees_ + stride, [&](int64_t begin, int64_t end) {
        double* const own = totals.mutable_data<double>() + begin * stride;
        is_plain_ ? Run<T, true>(context, begin, end, own)
                  : Run<T, false>(context, begin, end, own);
      });
    });
    return absl::OkStatus();
  }

 private:
  template <typename T, bool kIsPlain>
  void Run(OpContext& context, int64_t begin, int64_t end, double* totals) const {
    const int64_t features = context.input(0).shape().back();
    const int64_t targets = context.output().shape().back(), stride = targets + 1;
    // A minimum or a maximum is NaN until a leaf gives it a value.
    const bool adds = aggregate_ <= Aggregate::kSum;
    std::fill_n(totals, (end - begin) * stride, adds ? 0 : NAN);
    Walker<T, kIsPlain>(context, aggregate_)
        .Run(trees_, context.input(0).data<T>() + begin * features, end - begin, features, totals,
             stride);
    const auto* bases = context.input(ForestInput::kBases).data<double>();
    const double divisor = aggregate_ == Aggregate::kAverage ? trees_ : 1;
    T* to = context.output().mutable_data<T>() + begin * targets;
    for (int64_t row = begin; row < end; ++row, totals += stride) {
      for (int64_t i = 0; i < targets; ++i)
        *to++ =
            static_cast<T>(bases[i] + (adds || !std::isnan(totals[i]) ? totals[i] / divisor : 0));
    }
  }

  const int32_t trees_;
  const int64_t features_;
  const Aggregate aggregate_;
  const bool is_plain_;
};

}  // namespace

std::unique_ptr<Operator> MakeForest(NodeReader& node) { return Make<Forest>(node); }

}  // namespace ragtime::ops

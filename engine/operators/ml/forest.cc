// ragtime.Forest, which engine/framework/forest.h describes.

#include "engine/framework/forest.h"

#include "engine/operators/ml/row_function.h"

namespace ragtime::ops {
namespace {

// A walk down one tree is a chain of loads, with a branch at each that no predictor can guess. So
// this many walks take their steps together, without branches, and each prefetches its next node. A
// large forest does not fit the cache, and a few rows share next to none of its nodes.
constexpr int kWalks = 256;

template <typename Key>
class Walker {
 public:
  Walker(OpContext& context, int64_t trees, int slot_bits, Aggregate aggregate)
      : nodes_(context.input(ForestInput::kNodes).data<Node>()),
        weights_(context.input(ForestInput::kWeights).data<LeafWeight<Key>>()),
        has_lists_(context.input(ForestInput::kWeights).size() > 0),
        sources_(context.input(ForestInput::kSources).data<int64_t>(),
                 context.input(ForestInput::kSources).size()),
        slots_{context.output().shape().back()},
        trees_(trees),
        slot_bits_(slot_bits),
        aggregate_(aggregate) {}

  int64_t keys_in_row() const { return slots_.first_for_branches() + std::ssize(sources_); }
  // The last total is that of the empty leaves.
  int64_t totals_in_row() const { return slots_.targets + 1; }

  template <typename T>
  void MakeKeys(const T* row, Key* keys) const {
    keys = std::fill_n(keys, slots_.first_for_branches(), 0);
    for (const uint64_t source : sources_) {
      const auto value = static_cast<KeyFloat<Key>>(row[source / 2]);
      const Key for_nan = 0 - static_cast<Key>(source % 2), key = KeyOf<Key>(value);
      *keys++ = std::isnan(value) ? for_nan : key;
    }
  }

  // All the rows go down one tree before the next, which keeps that tree in the cache. Each row
  // still meets the trees in order, so its totals have the same bits in any company.
  void Run(const Key* keys, int64_t rows, double* totals) const {
    for (int64_t tree = 0, row = 0; tree < trees_;) {
      Walk walks[kWalks];
      double* sums[kWalks];
      size_t count = 0;
      while (count < kWalks && tree < trees_) {
        walks[count] = {nodes_ + tree, keys + row * keys_in_row()};
        sums[count++] = totals + row * totals_in_row();
        if (++row < rows) continue;
        row = 0;
        ++tree;
      }
      WalkToLeaves({walks, count});
      AddLeaves({walks, count}, sums);
    }
  }

 private:
  using Node = ForestNode<Key>;

  struct Walk {
    const Node* node;
    const Key* keys;
  };

  Key SlotOf(const Node& node) const { return node.link & ((Key{1} << slot_bits_) - 1); }

  // Returns whether the walk has moved.
  bool Step(Walk& walk) const {
    const Node& node = *walk.node;
    const Key slot = SlotOf(node);
    walk.node = nodes_ + ((node.link >> slot_bits_) + (walk.keys[slot] > node.threshold));
    __builtin_prefetch(walk.node);
    return slot >= static_cast<Key>(slots_.first_for_branches());
  }

  // A step in place costs little, so all the walks go on until a quarter of them have ended.
  void WalkToLeaves(absl::Span<Walk> walks) const {
    size_t moved = walks.size();
    while (4 * moved > 3 * walks.size()) {
      moved = 0;
#pragma GCC unroll 4
      for (Walk& walk : walks) moved += Step(walk);
    }
    if (moved == 0) return;
    Walk* moving[kWalks];
    for (size_t i = 0; i < walks.size(); ++i) moving[i] = &walks[i];
    for (size_t count = walks.size(); count > 0; count = moved) {
      moved = 0;
#pragma GCC unroll 4
      for (size_t i = 0; i < count; ++i) {
        Walk* const walk = moving[moved] = moving[i];
        moved += Step(*walk);
      }
    }
  }

  void AddLeaves(absl::Span<const Walk> walks, double* const* totals) const {
    const auto for_lists = static_cast<Key>(slots_.for_lists());
    for (size_t i = 0; has_lists_ && i < walks.size(); ++i) {
      const Node& leaf = *walks[i].node;
      __builtin_prefetch(weights_ + (SlotOf(leaf) == for_lists ? leaf.threshold : 0));
    }
    for (size_t i = 0; i < walks.size(); ++i) {
      const Node& leaf = *walks[i].node;
      if (SlotOf(leaf) != for_lists) {
        Add(std::bit_cast<KeyFloat<Key>>(leaf.threshold), totals[i][SlotOf(leaf)]);
        continue;
      }
      for (const LeafWeight<Key>* each = weights_ + leaf.threshold;; ++each) {
        Add(each->weight, totals[i][each->target]);
        if (each->is_last) break;
      }
    }
  }

  void Add(double weight, double& total) const {
    if (aggregate_ <= Aggregate::kSum) {
      total += weight;
    } else {
      total = aggregate_ == Aggregate::kMin ? std::fmin(total, weight) : std::fmax(total, weight);
    }
  }

  const Node* const nodes_;
  const LeafWeight<Key>* const weights_;
  const bool has_lists_;
  const absl::Span<const int64_t> sources_;
  const ForestSlots slots_;
  const int64_t trees_;
  const int slot_bits_;
  const Aggregate aggregate_;
};

class Forest : public RowFunction {
 public:
  explicit Forest(NodeReader& node)
      : trees_(node.Require<int64_t>("trees")),
        features_(node.Require<int64_t>("features")),
        slot_bits_(static_cast<int>(node.Require<int64_t>("slot_bits"))),
        aggregate_(static_cast<Aggregate>(node.Require<int64_t>("aggregate"))) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(InferRows(in[0], in[ForestInput::kBases].shape[0], out[0]));
    const Dim& width = in[0].shape.back();
    if (!width.is_number() || width.number() >= features_) return absl::OkStatus();
    return Invalid("its trees read {} features, but a row has {}", features_, width.number());
  }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"forest"}; }

  absl::Status Compute(OpContext& context) const override {
    if (context.input(0).dtype() == DType::kFloat64) return Run<double, uint64_t>(context);
    const bool is_narrow = context.input(ForestInput::kNodes).dtype() == DType::kUint32;
    return is_narrow ? Run<float, uint32_t>(context) : Run<float, uint64_t>(context);
  }

 private:
  // Rows go a block at a time, so that their keys stay in the cache.
  template <typename T, typename Key>
  absl::Status Run(OpContext& context) const {
    constexpr int64_t kCostOfWalk = 16, kKeysInCache = 32 << 10;
    const Walker<Key> walker(context, trees_, slot_bits_, aggregate_);
    const Tensor& x = context.input(0);
    const int64_t rows = CountRows(x), features = x.shape().back();
    const int64_t width = walker.keys_in_row(), stride = walker.totals_in_row();
    const int64_t block = std::min(std::clamp<int64_t>(kKeysInCache / width, 1, kWalks), rows);
    const Parallel::Split split =
        context.parallel().Divide(rows, kCostOfWalk * trees_ + width, /*parts_per_thread=*/1);
    RAGTIME_ASSIGN_OR_RETURN(Tensor all_keys,
                             context.Allocate(kDTypeOf<Key>, {split.threads, block, width}));
    RAGTIME_ASSIGN_OR_RETURN(Tensor all_totals,
                             context.Allocate(DType::kFloat64, {split.threads, block, stride}));
    context.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
      Key* const keys = all_keys.mutable_data<Key>() + thread * block * width;
      double* const totals = all_totals.mutable_data<double>() + thread * block * stride;
      for (int64_t first = begin; first < end; first += block) {
        const int64_t count = std::min(block, end - first);
        for (int64_t i = 0; i < count; ++i)
          walker.MakeKeys(x.data<T>() + (first + i) * features, keys + i * width);
        std::fill_n(totals, count * stride, adds() ? 0 : NAN);
        walker.Run(keys, count, totals);
        for (int64_t i = 0; i < count; ++i) WriteScores<T>(totals + i * stride, first + i, context);
      }
    });
    return absl::OkStatus();
  }

  template <typename T>
  void WriteScores(const double* totals, int64_t row, OpContext& context) const {
    const int64_t targets = context.output().shape().back();
    const auto* bases = context.input(ForestInput::kBases).data<double>();
    const double divisor = aggregate_ == Aggregate::kAverage ? static_cast<double>(trees_) : 1;
    T* const to = context.output().mutable_data<T>() + row * targets;
    for (int64_t i = 0; i < targets; ++i) {
      const bool has_value = adds() || !std::isnan(totals[i]);
      to[i] = static_cast<T>(bases[i] + (has_value ? totals[i] / divisor : 0));
    }
  }

  // Otherwise a total is a minimum or a maximum, which is NaN until a leaf gives it a value.
  bool adds() const { return aggregate_ <= Aggregate::kSum; }

  const int64_t trees_;
  const int64_t features_;
  const int slot_bits_;
  const Aggregate aggregate_;
};

}  // namespace

std::unique_ptr<Operator> MakeForest(NodeReader& node) { return Make<Forest>(node); }

}  // namespace ragtime::ops

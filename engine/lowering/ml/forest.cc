#include "engine/lowering/ml/forest.h"

#include "engine/lowering/ml/parts.h"
#include "engine/lowering/ml/splits.h"

namespace ragtime {
namespace {

// Takes away branches that nothing leads to, until none is left or only those on or below a cycle.
bool HasCycle(const std::vector<Trees::Branch>& branches) {
  std::vector<int64_t> parents(branches.size()), free;
  for (const Trees::Branch& branch : branches) {
    for (const Trees::Child& child : {branch.if_true, branch.if_false}) {
      if (!child.is_leaf) ++parents[child.place];
    }
  }
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    if (parents[i] == 0) free.push_back(i);
  }
  for (size_t next = 0; next < free.size(); ++next) {
    for (const Trees::Child& child :
         {branches[free[next]].if_true, branches[free[next]].if_false}) {
      if (!child.is_leaf && --parents[child.place] == 0) free.push_back(child.place);
    }
  }
  return free.size() < branches.size();
}

absl::Status CheckTrees(const Trees& trees) {
  const auto exists = [&](const Trees::Child& child) {
    return child.place >= 0 &&
           child.place < (child.is_leaf ? std::ssize(trees.leaves) : std::ssize(trees.branches));
  };
  if (trees.roots.empty() || trees.targets < 1 || trees.targets >= kMaxElements)
    return Invalid("it needs at least one tree and one target");
  if (!std::ranges::all_of(trees.roots, exists))
    return Invalid("the root of a tree does not exist");
  size_t parts = trees.roots.size();
  for (const Trees::Branch& branch : trees.branches) {
    if (!exists(branch.if_true) || !exists(branch.if_false))
      return Invalid("a node's child does not exist");
    if (branch.feature < 0 || branch.feature >= kMaxElements)
      return Invalid("a node reads feature {}", branch.feature);
    parts += 4 * (1 + branch.members.size());
  }
  for (const std::vector<Trees::Weight>& leaf : trees.leaves) {
    parts += leaf.size();
    for (const Trees::Weight& weight : leaf) {
      if (weight.target < 0 || weight.target >= trees.targets)
        return Invalid("a leaf has a weight for target {}, of {}", weight.target, trees.targets);
    }
  }
  constexpr size_t kMostParts = 1 << 28;
  if (parts > kMostParts) return Unsupported("it has more than {} nodes and weights", kMostParts);
  return HasCycle(trees.branches) ? Invalid("its nodes form a cycle") : absl::OkStatus();
}

int64_t SourceOf(const Split& split) { return 2 * split.feature + (split.nan_passes ? 1 : 0); }

// The roots come first, and then the two children of each split, side by side.
class ForestWriter {
 public:
  explicit ForestWriter(const Trees& trees)
      : trees_(trees), splits_(SplitsOf(trees.branches)), slots_{trees.targets} {
    for (const Split& split : splits_) sources_.push_back(SourceOf(split));
    std::ranges::sort(sources_);
    sources_.erase(std::unique(sources_.begin(), sources_.end()), sources_.end());
    slot_bits_ = static_cast<int>(std::bit_width(slots_.first_for_branches() + sources_.size()));
  }

  int link_bits() const {
    return static_cast<int>(std::bit_width(LeftOf(splits_.size()))) + slot_bits_;
  }

  template <typename Key>
  ValueId Emit(Expansion& e, ValueId rows) const {
    std::vector<ops::LeafWeight<Key>> lists;
    std::vector<ops::ForestNode<Key>> leaves, nodes;
    for (const std::vector<Trees::Weight>& leaf : trees_.leaves)
      leaves.push_back(LeafNode<Key>(leaf, lists));
    const auto add = [&](const Trees::Child& child) {
      ops::ForestNode<Key> node = child.is_leaf ? leaves[child.place] : SplitNode<Key>(child.place);
      node.link |= (child.is_leaf ? nodes.size() : LeftOf(child.place)) << slot_bits_;
      nodes.push_back(node);
    };
    for (const Trees::Child& root : trees_.roots) add(root);
    for (const Split& split : splits_) {
      add(split.if_fails);
      add(split.if_passes);
    }

    const auto as_keys = [&](const auto& list) {
      static_assert(sizeof list[0] == 2 * sizeof(Key));
      return e.Constant(e.Copy<Key>({reinterpret_cast<const Key*>(list.data()), 2 * list.size()}));
    };
    const ValueId bases =
        trees_.bases.present()
            ? e.Cast(ListInShape(e, trees_.bases, "base_values", {trees_.targets}), DType::kFloat64)
            : e.Constant(e.Zeros(DType::kFloat64, {trees_.targets}));
    return e(ops::kForest,
             {rows, as_keys(nodes), as_keys(lists), e.Constant(e.Copy<int64_t>(sources_)), bases},
             {{"trees", std::ssize(trees_.roots)},
              {"features", sources_.empty() ? 1 : sources_.back() / 2 + 1},
              {"slot_bits", int64_t{slot_bits_}},
              {"aggregate", static_cast<int64_t>(trees_.aggregate)}});
  }

 private:
  size_t LeftOf(size_t split) const { return trees_.roots.size() + 2 * split; }

  // These two leave the node's left out of its link.
  template <typename Key>
  ops::ForestNode<Key> SplitNode(int64_t place) const {
    const Split& split = splits_[place];
    const auto rounded = static_cast<ops::KeyFloat<Key>>(split.threshold);
    const bool rounded_passes =
        split.equal_passes ? rounded >= split.threshold : rounded > split.threshold;
    const int64_t source = std::ranges::lower_bound(sources_, SourceOf(split)) - sources_.begin();
    return {.threshold = ops::KeyOf<Key>(rounded) - (rounded_passes ? 1 : 0),
            .link = static_cast<Key>(slots_.first_for_branches() + source)};
  }

  template <typename Key>
  ops::ForestNode<Key> LeafNode(std::vector<Trees::Weight> weights,
                                std::vector<ops::LeafWeight<Key>>& lists) const {
    using Float = ops::KeyFloat<Key>;
    if (trees_.aggregate <= ops::Aggregate::kSum)
      std::erase_if(weights, [](const Trees::Weight& each) { return each.value == 0; });
    if (weights.empty()) return {0, static_cast<Key>(slots_.for_empty_leaves())};
    if (weights.size() == 1) {
      return {std::bit_cast<Key>(static_cast<Float>(weights[0].value)),
              static_cast<Key>(weights[0].target)};
    }
    const auto first = static_cast<Key>(lists.size());
    for (const auto& [target, value] : weights)
      lists.push_back({.weight = static_cast<Float>(value), .target = static_cast<Key>(target)});
    lists.back().is_last = 1;
    return {first, static_cast<Key>(slots_.for_lists())};
  }

  const Trees& trees_;
  const std::vector<Split> splits_;
  const ops::ForestSlots slots_;
  std::vector<int64_t> sources_;
  int slot_bits_;
};

}  // namespace

ValueId ScoresOfTrees(Expansion& e, const Trees& trees) {
  if (e.status().ok()) e.Fail(CheckTrees(trees));
  if (!e.status().ok()) return kNoValue;
  const ForestWriter writer(trees);
  const bool is_double = e.info(e.input(0)).dtype == DType::kFloat64;
  const ValueId rows = FeatureRows(e, is_double ? DType::kFloat64 : DType::kFloat32);
  if (is_double || writer.link_bits() > 32) return writer.Emit<uint64_t>(e, rows);
  return writer.Emit<uint32_t>(e, rows);
}

}  // namespace ragtime

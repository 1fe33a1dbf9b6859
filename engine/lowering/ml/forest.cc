#include "engine/lowering/ml/forest.h"

#include "engine/lowering/ml/parts.h"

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
    parts += 2 + branch.members.size();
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

// The roots come first, and then the two children of each branch, side by side.
template <typename T>
class ForestWriter {
 public:
  explicit ForestWriter(const Trees& trees) : trees_(trees) {
    weights_.push_back({.weight = 0, .target = static_cast<uint32_t>(trees.targets), .is_last = 1});
    for (const std::vector<Trees::Weight>& leaf : trees.leaves)
      leaf_starts_.push_back(AddWeights(leaf));
    for (const Trees::Branch& branch : trees.branches) tests_.push_back(TestOf(branch));
    for (const Trees::Child& root : trees.roots) AddNode(root);
    for (const Trees::Branch& branch : trees.branches) {
      AddNode(PassesIfTrue(branch) ? branch.if_false : branch.if_true);
      AddNode(PassesIfTrue(branch) ? branch.if_true : branch.if_false);
    }
  }

  ValueId Emit(Expansion& e) const {
    const auto words = [&](const auto& list) {
      const auto bytes = static_cast<int64_t>(list.size() * sizeof list[0]);
      return e.Constant(e.Copy<uint64_t>(
          {reinterpret_cast<const uint64_t*>(list.data()), static_cast<size_t>(bytes / 8)}));
    };
    int64_t features = 1;
    for (const Node& node : tests_) features = std::max<int64_t>(features, node.feature + 1);
    const ValueId bases =
        trees_.bases.present()
            ? e.Cast(ListInShape(e, trees_.bases, "base_values", {trees_.targets}), DType::kFloat64)
            : e.Constant(e.Zeros(DType::kFloat64, {trees_.targets}));
    const bool is_plain =
        std::ranges::all_of(tests_, [](const Node& node) { return node.test == Node::kGreater; });
    return e(ops::kForest,
             {FeatureRows(e, kDTypeOf<T>), words(nodes_), words(weights_),
              e.Constant(e.Copy<T>(sets_)), bases},
             {{"trees", std::ssize(trees_.roots)},
              {"features", features},
              {"aggregate", static_cast<int64_t>(trees_.aggregate)},
              {"is_plain", int64_t{is_plain}}});
  }

 private:
  using Node = ops::ForestNode<T>;
  using Branch = Trees::Branch;
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  static bool PassesIfTrue(const Branch& branch) {
    return branch.mode == Branch::kAtLeast || branch.mode == Branch::kAbove ||
           branch.mode == Branch::kNotEqual;
  }

  uint32_t AddWeights(const std::vector<Trees::Weight>& leaf) {
    const size_t start = weights_.size();
    for (const auto& [target, value] : leaf) {
      if (value == 0 && trees_.aggregate <= ops::Aggregate::kSum) continue;
      weights_.push_back(
          {.weight = static_cast<T>(value), .target = static_cast<uint32_t>(target)});
    }
    if (weights_.size() == start) return 0;
    weights_.back().is_last = 1;
    return start;
  }

  Node TestOf(const Branch& branch) {
    const bool is_true_for_nan = branch.is_true_for_nan || branch.mode == Branch::kNotEqual;
    Node node = {.threshold = static_cast<T>(branch.threshold),
                 .feature = static_cast<int32_t>(branch.feature),
                 .left = static_cast<int32_t>(trees_.roots.size() + 2 * tests_.size()),
                 .nan_passes = is_true_for_nan == PassesIfTrue(branch),
                 .test = Node::kGreater};
    if (branch.mode == Branch::kMember) {
      node.test = Node::kNotInSet;
      node.first = sets_.size();
      sets_.insert(sets_.end(), branch.members.begin(), branch.members.end());
      std::sort(sets_.begin() + node.first, sets_.end());
      sets_.push_back(NAN);
    } else if (branch.mode >= Branch::kEqual) {
      node.test = Node::kNotEqual;
    } else {
      // The threshold becomes the largest value that fails the test, if there is one.
      const bool equal_passes = branch.mode == Branch::kBelow || branch.mode == Branch::kAtLeast;
      if ((equal_passes && branch.threshold == -kInfinity) ||
          (std::isnan(branch.threshold) && !PassesIfTrue(branch)))
        node.test = Node::kAlways;
      if (node.threshold > branch.threshold || (equal_passes && node.threshold == branch.threshold))
        node.threshold = std::nextafter(node.threshold, -kInfinity);
    }
    return node;
  }

  void AddNode(const Trees::Child& child) {
    if (!child.is_leaf) return nodes_.push_back(tests_[child.place]);
    nodes_.push_back({.threshold = kInfinity,
                      .left = static_cast<int32_t>(nodes_.size()),
                      .first = leaf_starts_[child.place]});
  }

  const Trees& trees_;
  std::vector<uint32_t> leaf_starts_;
  std::vector<Node> tests_;  // For each branch.
  std::vector<Node> nodes_;
  std::vector<ops::LeafWeight<T>> weights_;
  std::vector<T> sets_;
};

}  // namespace

ValueId ScoresOfTrees(Expansion& e, const Trees& trees) {
  if (e.status().ok()) e.Fail(CheckTrees(trees));
  if (!e.status().ok()) return kNoValue;
  if (e.info(e.input(0)).dtype == DType::kFloat64) return ForestWriter<double>(trees).Emit(e);
  return ForestWriter<float>(trees).Emit(e);
}

}  // namespace ragtime

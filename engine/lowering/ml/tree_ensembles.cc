// Reads the attributes of the three operators for tree ensembles.

#include "absl/container/flat_hash_map.h"
#include "engine/lowering/ml/forest.h"
#include "engine/lowering/ml/parts.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// Reads lists that must be as long as the first that was read.
class ParallelLists {
 public:
  explicit ParallelLists(Expansion& e) : e_(e) {}

  int64_t size() const { return e_.status().ok() ? size_.value_or(0) : 0; }

  Tensor Read(const std::string& name, bool is_needed = true) {
    Tensor list = ListAttribute(e_, {name, name + "_as_tensor"});
    if (!size_) size_ = LengthOf(list);
    if ((is_needed || list.present()) && LengthOf(list) != size_)
      e_.Fail(Invalid("{} has {} values, but the lists beside it have {}", name, LengthOf(list),
                      *size_));
    return list;
  }

 private:
  Expansion& e_;
  std::optional<int64_t> size_;
};

// The older operators list the leaves among the nodes, and name each node by its tree and its id.
// The first node of a tree is its root. The weights' attributes start with `prefix`.
Trees ReadNamedNodes(Expansion& e, const std::string& prefix) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  ParallelLists nodes(e), leaves(e);
  const Tensor tree_ids = nodes.Read("nodes_treeids"), ids = nodes.Read("nodes_nodeids"),
               modes = nodes.Read("nodes_modes"), features = nodes.Read("nodes_featureids"),
               thresholds = nodes.Read("nodes_values"), if_true = nodes.Read("nodes_truenodeids"),
               if_false = nodes.Read("nodes_falsenodeids"),
               nans = nodes.Read("nodes_missing_value_tracks_true", /*is_needed=*/false);
  const Tensor leaf_trees = leaves.Read(prefix + "treeids"),
               leaf_ids = leaves.Read(prefix + "nodeids"), targets = leaves.Read(prefix + "ids"),
               weights = leaves.Read(prefix + "weights");
  for (const char* name : {"nodes_hitrates", "nodes_hitrates_as_tensor"}) e.reader().Ignore(name);
  if (modes.dtype() != DType::kString) e.Fail(Invalid("nodes_modes must be strings"));

  Trees trees = {.bases = ListAttribute(e, {"base_values", "base_values_as_tensor"})};
  absl::flat_hash_map<std::pair<int64_t, int64_t>, Trees::Child> named;
  std::set<int64_t> seen;
  for (int64_t i = 0, branches = 0; i < nodes.size(); ++i) {
    const bool is_leaf = StringAt(modes, i) == "LEAF";
    const Trees::Child child = {is_leaf ? std::ssize(trees.leaves) : branches++, is_leaf};
    if (is_leaf) trees.leaves.emplace_back();
    if (seen.insert(tree_ids.IntAt(i)).second) trees.roots.push_back(child);
    if (!named.try_emplace({tree_ids.IntAt(i), ids.IntAt(i)}, child).second)
      e.Fail(Invalid("tree {} has node {} twice", tree_ids.IntAt(i), ids.IntAt(i)));
  }
  const auto find = [&](int64_t tree, int64_t id) {
    if (const auto found = named.find({tree, id}); found != named.end()) return found->second;
    e.Fail(Invalid("tree {} has no node {}", tree, id));
    return Trees::Child{};
  };
  for (int64_t i = 0; i < nodes.size(); ++i) {
    if (StringAt(modes, i) == "LEAF") continue;
    const auto* mode = std::ranges::find(kModes, StringAt(modes, i));
    if (mode == std::end(kModes))
      e.Fail(Invalid("{} is no mode of a node", Quoted(StringAt(modes, i))));
    trees.branches.push_back({static_cast<Trees::Branch::Mode>(mode - kModes), features.IntAt(i),
                              thresholds.DoubleAt(i), nans.present() && nans.IntAt(i) != 0,
                              find(tree_ids.IntAt(i), if_true.IntAt(i)),
                              find(tree_ids.IntAt(i), if_false.IntAt(i))});
  }
  // Old converters give weights to branches too, which count for nothing.
  for (int64_t i = 0; i < leaves.size(); ++i) {
    if (const Trees::Child leaf = find(leaf_trees.IntAt(i), leaf_ids.IntAt(i)); leaf.is_leaf)
      trees.leaves[leaf.place].push_back({targets.IntAt(i), weights.DoubleAt(i)});
  }
  return trees;
}

void TreeEnsembleRegressor(Expansion& e) {
  using enum ops::Aggregate;
  Trees trees = ReadNamedNodes(e, "target_");
  trees.targets = e.reader().Require<int64_t>("n_targets");
  trees.aggregate = std::array{
      kSum, kAverage, kMin,
      kMax}[e.reader().Choice<size_t>("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  e.Output(e.Cast(Transformed(e, ScoresOfTrees(e, trees), ReadPostTransform(e)), DType::kFloat32));
}

// For two classes, converters write one score, under class 0, and mean that of class 1. It is a
// probability if nothing transforms it and no weight is negative, and otherwise a margin.
void TreeEnsembleClassifier(Expansion& e) {
  const Tensor labels = ListAttribute(e, {"classlabels_int64s", "classlabels_strings"});
  const PostTransform transform = ReadPostTransform(e);
  Trees trees = ReadNamedNodes(e, "class_");
  bool has_one_score = LengthOf(labels) == 2 && LengthOf(trees.bases) < 2;
  bool is_probability = transform == PostTransform::kNone || transform == PostTransform::kProbit;
  for (const std::vector<Trees::Weight>& leaf : trees.leaves) {
    for (const auto& [target, value] : leaf) {
      has_one_score &= target == 0;
      is_probability &= value >= 0;
    }
  }
  trees.targets = has_one_score ? 1 : LengthOf(labels);
  ValueId scores = ScoresOfTrees(e, trees);
  if (has_one_score) {
    e.Output(BinaryLabels(e, labels, scores, is_probability ? 0.5F : 0));
    scores = WithComplement(e, scores, is_probability ? 1 : 0);
  } else {
    e.Output(BestLabels(e, labels, scores));
  }
  e.Output(e.Cast(Transformed(e, scores, transform), DType::kFloat32), 1);
}

// Returns an attribute that numbers one of `count` choices.
int64_t NumberedChoice(Expansion& e, const char* name, int64_t fallback, int64_t count) {
  const int64_t number = e.reader().Int(name, fallback);
  if (number >= 0 && number < count) return number;
  e.Fail(Invalid("{} is {}, but must be from 0 to {}", name, number, count - 1));
  return fallback;
}

void TreeEnsemble(Expansion& e) {
  ParallelLists nodes(e), leaves(e);
  const Tensor modes = nodes.Read("nodes_modes"), features = nodes.Read("nodes_featureids"),
               thresholds = nodes.Read("nodes_splits"), if_true = nodes.Read("nodes_truenodeids"),
               if_false = nodes.Read("nodes_falsenodeids"),
               true_leaves = nodes.Read("nodes_trueleafs"),
               false_leaves = nodes.Read("nodes_falseleafs"),
               nans = nodes.Read("nodes_missing_value_tracks_true", /*is_needed=*/false);
  const Tensor targets = leaves.Read("leaf_targetids"), weights = leaves.Read("leaf_weights");
  const Tensor members = ListAttribute(e, {"membership_values"});
  e.reader().Ignore("nodes_hitrates");

  Trees trees = {
      .targets = e.reader().Require<int64_t>("n_targets"),
      .aggregate = static_cast<ops::Aggregate>(NumberedChoice(e, "aggregate_function", 1, 4))};
  for (const int64_t root : e.reader().Require<Shape>("tree_roots"))
    trees.roots.push_back({root, false});
  for (int64_t i = 0; i < leaves.size(); ++i)
    trees.leaves.push_back({{targets.IntAt(i), weights.DoubleAt(i)}});
  for (int64_t i = 0, next = 0; i < nodes.size(); ++i) {
    const int64_t mode = modes.IntAt(i);
    if (mode < 0 || mode > Trees::Branch::kMember)
      return e.Fail(Invalid("{} is no mode of a node", mode));
    Trees::Branch& branch =
        trees.branches.emplace_back(Trees::Branch{static_cast<Trees::Branch::Mode>(mode),
                                                  features.IntAt(i),
                                                  thresholds.DoubleAt(i),
                                                  nans.present() && nans.IntAt(i) != 0,
                                                  {if_true.IntAt(i), true_leaves.IntAt(i) != 0},
                                                  {if_false.IntAt(i), false_leaves.IntAt(i) != 0}});
    if (mode != Trees::Branch::kMember) continue;
    if (next >= LengthOf(members)) return e.Fail(Invalid("membership_values has too few sets"));
    for (; next < members.size() && !std::isnan(members.DoubleAt(next)); ++next)
      branch.members.push_back(members.DoubleAt(next));
    ++next;
  }
  const auto transform = static_cast<PostTransform>(NumberedChoice(e, "post_transform", 0, 5));
  e.Output(Transformed(e, ScoresOfTrees(e, trees), transform));
}

constexpr Lowering kTreeTable[] = {
    {"ai.onnx.ml.TreeEnsemble", TreeEnsemble, 1},
    {"ai.onnx.ml.TreeEnsembleClassifier", TreeEnsembleClassifier, 1, 1, 2},
    {"ai.onnx.ml.TreeEnsembleRegressor", TreeEnsembleRegressor, 1},
};

}  // namespace

constexpr Lowerings kTreeLowerings = kTreeTable;

}  // namespace ragtime

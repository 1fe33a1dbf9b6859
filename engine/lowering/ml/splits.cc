#include "engine/lowering/ml/splits.h"

#include <algorithm>
#include <cmath>

namespace ragtime {
namespace {

// The n sorted members of a set cut the numbers into 2n + 1 ranges. The odd ones are the members.
struct MemberSearch {
  // Returns the split that begins the search among the ranges from `low` to `high`.
  Split Between(size_t low, size_t high, std::vector<Split>& splits) const {
    const auto child = [&](size_t first, size_t last) -> Trees::Child {
      if (first == last) return first % 2 == 1 ? if_member : if_not;
      const Split split = Between(first, last, splits);
      splits.push_back(split);
      return {std::ssize(splits) - 1, /*is_leaf=*/false};
    };
    const size_t middle = (low + high) / 2;
    return {.feature = feature,
            .threshold = members[middle / 2],
            .equal_passes = middle % 2 == 0,
            .nan_passes = nan_is_member && middle == 0,  // NaN ends in range 1 or in range 0.
            .if_fails = child(low, middle),
            .if_passes = child(middle + 1, high)};
  }

  int64_t feature;
  std::vector<double> members;
  bool nan_is_member;
  Trees::Child if_member;
  Trees::Child if_not;
};

Split PassedByNoNumber(int64_t feature, bool nan_passes, Trees::Child if_fails,
                       Trees::Child if_passes) {
  return {feature, INFINITY, /*equal_passes=*/false, nan_passes, if_fails, if_passes};
}

Split SearchFor(const Trees::Branch& branch, std::vector<Split>& splits) {
  MemberSearch search = {branch.feature, branch.members, branch.is_true_for_nan, branch.if_true,
                         branch.if_false};
  if (branch.mode != Trees::Branch::kMember) search.members = {branch.threshold};
  if (branch.mode == Trees::Branch::kNotEqual) {
    search.nan_is_member = false;
    std::swap(search.if_member, search.if_not);
  }
  std::erase_if(search.members, [](double member) { return std::isnan(member); });
  if (search.members.empty())
    return PassedByNoNumber(search.feature, search.nan_is_member, search.if_not, search.if_member);
  std::ranges::sort(search.members);
  return search.Between(0, 2 * search.members.size(), splits);
}

Split ComparisonOf(const Trees::Branch& branch) {
  using enum Trees::Branch::Mode;
  if (std::isnan(branch.threshold))
    return PassedByNoNumber(branch.feature, branch.is_true_for_nan, branch.if_false,
                            branch.if_true);
  const bool passes_if_true = branch.mode == kAtLeast || branch.mode == kAbove;
  return {.feature = branch.feature,
          .threshold = branch.threshold,
          .equal_passes = branch.mode == kBelow || branch.mode == kAtLeast,
          .nan_passes = branch.is_true_for_nan == passes_if_true,
          .if_fails = passes_if_true ? branch.if_false : branch.if_true,
          .if_passes = passes_if_true ? branch.if_true : branch.if_false};
}

}  // namespace

std::vector<Split> SplitsOf(const std::vector<Trees::Branch>& branches) {
  std::vector<Split> splits(branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    const bool compares = branches[i].mode < Trees::Branch::kEqual;
    const Split first = compares ? ComparisonOf(branches[i]) : SearchFor(branches[i], splits);
    splits[i] = first;
  }
  return splits;
}

}  // namespace ragtime

#ifndef RAGTIME_ENGINE_EXECUTOR_ROW_RULE_H_
#define RAGTIME_ENGINE_EXECUTOR_ROW_RULE_H_

#include <map>
#include <optional>

#include "engine/executor/demand.h"

namespace ragtime {

// Says what a step reads of its inputs to compute one row of its outputs. Given only those parts,
// the step's operator computes that row with the bits that it has among the others.
class RowRule {
 public:
  enum Use : uint8_t {
    kAllRows,
    kOnlyShape,
    kSameRow,   // The row that lies where the outputs' row does.
    kFixedRow,  // Always `fixed_row()`, even for whole outputs. It is the first or the last.
  };
  // For each input, the axis along which one row is enough, or nullopt if all are needed.
  using InputAxes = absl::InlinedVector<std::optional<int>, 4>;

  // Makes the rule that every input is read whole.
  RowRule() = default;
  // The step must have its batch mode, and must not have been prepared yet.
  RowRule(const Plan::Step& step, ValueInfos in);

  Use use(size_t input) const { return input < uses_.size() ? uses_[input] : kAllRows; }
  Row fixed_row() const { return fixed_row_; }
  // Whether the step is a matrix multiplication or an attention, whose rows are worth skipping.
  bool multiplies() const { return multiplies_; }

  // Returns where a row along `axis` of the outputs lies in the inputs, or nullopt if it cannot be
  // computed alone. `output` is the shape of the first output, and has several rows along that
  // axis. `inputs` has the shape of each input whose use is kSameRow.
  std::optional<InputAxes> Follow(absl::Span<const Shape> inputs, Ints output, int axis) const;

 private:
  void SetUse(size_t input, Use use);
  void ForLinear(ValueInfos in);
  void ForRowWise(const Plan::Step& step, ValueInfos in);
  void ForAttention(const Node& node, ValueInfos in);
  void ForTranspose(const Node& node, int rank);
  void ForGather(const Node& node, ValueInfos in);
  void ForSlice(const Node& node, ValueInfos in);
  // The first `inputs` have all their axes in common with the outputs, except those `changed`.
  void KeepAxes(size_t inputs, int rank, Ints changed);
  void FixRow(const ValueInfo& input, int64_t axis, int64_t index);

  std::optional<InputAxes> FollowLeadingAxes(absl::Span<const Shape> inputs, Ints output,
                                             int axis) const;

  absl::InlinedVector<Use, 4> uses_;
  Row fixed_row_;
  bool multiplies_ = false;
  // A rule has at most one of these two. With the first, the outputs follow the inputs' leading
  // axes, which are all but this many. The second has an entry for each axis that can be followed.
  std::optional<int> row_rank_;
  std::map<int, InputAxes> by_output_axis_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_ROW_RULE_H_

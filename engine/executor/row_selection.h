#ifndef RAGTIME_ENGINE_EXECUTOR_ROW_SELECTION_H_
#define RAGTIME_ENGINE_EXECUTOR_ROW_SELECTION_H_

#include <map>

#include "absl/functional/function_ref.h"
#include "engine/executor/row_rule.h"

namespace ragtime {

// The values of which one item needs a single row, and whose steps can compute that row alone. It
// is found from the item's actual shapes, since symbols rarely survive a model's reshapes.
class RowSelection {
 public:
  // All the outputs of a step are selected alike, or none is.
  struct Selected {
    int64_t length() const { return whole[row.axis]; }
    // The shape in which the value is held: that of the whole, with a size of 1 along the axis.
    Shape RowShape() const;

    Row row;  // Its index is not negative.
    Shape whole;
    RowRule::InputAxes input_axes;  // Those of its step.
  };
  using InfoOf = absl::FunctionRef<ValueInfo(ValueId)>;

  // Selects nothing.
  RowSelection() = default;
  // `computed` describes the values that exist before the demand's first selective step. Nothing is
  // selected if a later shape rule fails, so the item then gets the error that it gets whole.
  RowSelection(const Plan& plan, const Demand& demand, InfoOf computed);

  bool empty() const { return selected_.empty(); }
  // Returns null for a value that is computed whole.
  const Selected* Find(ValueId id) const;

 private:
  std::map<ValueId, Selected> selected_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_ROW_SELECTION_H_

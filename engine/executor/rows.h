// The rows view of ragged values. A row is a tensor's last `row_rank` axes.

#ifndef RAGTIME_ENGINE_EXECUTOR_ROWS_H_
#define RAGTIME_ENGINE_EXECUTOR_ROWS_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/batch_layout.h"

namespace ragtime {

// Whether, in all of an operator's ragged inputs, item `b`'s rows follow item `a`'s in memory and
// have their shape, and neither item's inputs broadcast against each other outside their rows.
bool RowsJoin(absl::Span<const Ragged* const> inputs, int a, int b, int row_rank);

// The rows of `items`, each of which joins the last, as one tensor: [1, ..., 1, rows, row...].
// The rank stays as it was, so that an operator's axes still mean the same.
absl::StatusOr<Tensor> JoinRows(const Ragged& value, absl::Span<const int> items, int row_rank);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_ROWS_H_

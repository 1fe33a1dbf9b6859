#include "engine/executor/rows.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

Ints Leading(const Tensor& tensor, int row_rank) {
  return Ints(tensor.shape()).first(std::max(tensor.rank() - row_rank, 0));
}

}  // namespace

bool RowsJoin(absl::Span<const Ragged* const> inputs, int a, int b, int row_rank) {
  const Ints a_leading = Leading((*inputs[0])[a], row_rank);
  const Ints b_leading = Leading((*inputs[0])[b], row_rank);
  if (a_leading.empty() || a_leading.size() != b_leading.size()) return false;
  return std::ranges::all_of(inputs, [&](const Ragged* value) {
    const Tensor& first = (*value)[a];
    const Tensor& second = (*value)[b];
    return second.Follows(first) && Leading(first, row_rank) == a_leading &&
           Leading(second, row_rank) == b_leading &&
           Ints(first.shape()).last(row_rank) == Ints(second.shape()).last(row_rank);
  });
}

absl::StatusOr<Tensor> JoinRows(const Ragged& value, absl::Span<const int> items, int row_rank) {
  int64_t rows = 0;
  for (const int item : items) rows += CountElements(Leading(value[item], row_rank));
  const Tensor& first = value[items[0]];
  Shape shape = first.shape();
  *(std::fill_n(shape.begin(), first.rank() - row_rank, 1) - 1) = rows;
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  return first.Reshaped(std::move(shape));
}

}  // namespace ragtime

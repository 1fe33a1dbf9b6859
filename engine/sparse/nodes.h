// The nodes that read sparse rows, which engine/sparse/sparse_tensor.h describes. The columns and
// the values are their last two inputs. Those belong to a whole item, also in a nested layout.

#ifndef RAGTIME_ENGINE_SPARSE_NODES_H_
#define RAGTIME_ENGINE_SPARSE_NODES_H_

#include "engine/framework/fused.h"

namespace ragtime::ops {

// A ragtime.Linear whose input is the bounds of sparse rows.
inline constexpr const char* kSparseLinear = "ragtime.SparseLinear";
struct SparseLinearInput {
  enum { kColumns = kProductInputCount, kValues };
};

// Takes bounds, columns and values, and gives rows as wide as its attribute "width".
inline constexpr const char* kDensify = "ragtime.Densify";

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_SPARSE_NODES_H_

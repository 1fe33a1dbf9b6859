// The form of a model that takes its wide inputs as sparse rows.

#ifndef RAGTIME_ENGINE_SPARSE_SPARSE_MODEL_H_
#define RAGTIME_ENGINE_SPARSE_SPARSE_MODEL_H_

#include <vector>

#include "absl/status/status.h"
#include "engine/executor/plan.h"
#include "engine/model/signature.h"

namespace ragtime {

// Returns the inputs whose rows a plan multiplies by weights, in order.
std::vector<int> InputsWorthKeepingSparse(const Plan& plan, const Signature& signature);

// Rewrites an optimised graph and its signature, so that each of those `inputs` takes the bounds of
// its rows. Its columns and its values are two new inputs at the end. A product with weights then
// sums the weights' rows, and any other reader gets the dense rows.
absl::Status TakeSparseRows(const std::vector<int>& inputs, const Target& target, Graph& graph,
                            Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SPARSE_SPARSE_MODEL_H_

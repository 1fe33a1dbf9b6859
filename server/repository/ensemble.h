// Triton's ensembles. An ensemble is a model whose graph has a ragtime.Call of each step's plan. So
// its requests share a minibatch in every step, each has one deadline and one budget, and the steps
// keep their own settings and hold their weights once.

#ifndef RAGTIME_SERVER_REPOSITORY_ENSEMBLE_H_
#define RAGTIME_SERVER_REPOSITORY_ENSEMBLE_H_

#include "engine/graph/graph.h"
#include "server/repository/repository.h"

namespace ragtime {

// Builds the graph from the versions that the repository serves now.
absl::StatusOr<Graph> BuildEnsembleGraph(const Config& config, const Repository& repository);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_ENSEMBLE_H_

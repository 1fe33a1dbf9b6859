// Takes an imported graph to the parts of a model, in the way that its settings ask for.

#ifndef RAGTIME_ENGINE_MODEL_BUILD_H_
#define RAGTIME_ENGINE_MODEL_BUILD_H_

#include "engine/executor/plan.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

struct ModelParts {
  Plan plan;
  Signature signature;
  StateSpec state;
};

absl::StatusOr<ModelParts> BuildModel(Graph graph, const Settings& settings, const Target& host,
                                      const WeightStore::Weights* shared_weights);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_BUILD_H_

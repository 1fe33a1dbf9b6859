#ifndef RAGTIME_SERVER_REPOSITORY_SEQUENCE_BATCHING_H_
#define RAGTIME_SERVER_REPOSITORY_SEQUENCE_BATCHING_H_

#include <filesystem>

#include "absl/status/status.h"
#include "engine/model/settings.h"
#include "inference/config.pb.h"

namespace ragtime {

// Adds the state and the control inputs of a Triton configuration to a model's settings. The files
// of initial states are looked for under `folder`, which is the model's.
absl::Status ApplySequenceBatching(const inference::ModelConfig& config,
                                   const std::filesystem::path& folder, Settings& settings);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_SEQUENCE_BATCHING_H_

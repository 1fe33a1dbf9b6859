#ifndef RAGTIME_SERVER_REPOSITORY_LOAD_VERSIONS_H_
#define RAGTIME_SERVER_REPOSITORY_LOAD_VERSIONS_H_

#include "engine/framework/target.h"
#include "server/profiler.h"
#include "server/repository/fingerprint.h"
#include "server/repository/repository.h"

namespace ragtime {

// What the loading of one model draws on.
struct ModelLoad {
  const ModelSource& source;
  const Target& target;
  const Repository& repository;
  Profiler* profiler;        // It may be null.
  Fingerprint& fingerprint;  // It gets each file that is read.
};

// Reads the versions that the model's configuration asks for, and logs what they are.
absl::StatusOr<Repository::Versions> LoadVersions(const ModelLoad& load);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_LOAD_VERSIONS_H_

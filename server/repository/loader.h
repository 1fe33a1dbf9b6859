#ifndef RAGTIME_SERVER_REPOSITORY_LOADER_H_
#define RAGTIME_SERVER_REPOSITORY_LOADER_H_

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/framework/target.h"
#include "server/repository/discovery.h"
#include "server/repository/fingerprint.h"
#include "server/repository/repository.h"

namespace ragtime {

// Brings models from disk into the repository. A model switches only once all its new versions have
// loaded, so a failure leaves the old ones serving. For one thread at a time.
class Loader {
 public:
  Loader(ModelPaths model_paths, Target target, Repository& repository)
      : model_paths_(std::move(model_paths)), target_(std::move(target)), repository_(repository) {}

  // Finds the start-up set, and makes its names known. Models for other backends are made known as
  // unavailable, and are no part of that set.
  absl::Status Announce();
  // Returns how many of that set loaded.
  int LoadAnnounced(const std::stop_token& stop = {});
  int announced() const { return static_cast<int>(announced_.size()); }

  // The name is only ever compared with those found on disk. It never becomes a path.
  absl::Status Load(const std::string& name);
  absl::Status Unload(const std::string& name);

  // Unloads what has gone, and loads what has come or changed, once two polls in a row have seen
  // the same files. A file that is still being written is thus left alone.
  void Poll();

 private:
  struct Fingerprints {
    std::optional<Fingerprint> polled;  // Nothing if the last poll did not find the model.
    Fingerprint settled;                // When the model was last loaded, or tried.
  };

  absl::Status LoadFrom(const ModelSource& source);
  // Fails, and lists the model as unavailable, if it is for another backend.
  absl::Status CheckBackend(const ModelSource& source);
  void LogUnusedSettings(const std::vector<ModelSource>& sources);

  const ModelPaths model_paths_;
  const Target target_;
  Repository& repository_;
  std::vector<ModelSource> announced_;
  std::map<std::string, Fingerprints> fingerprints_;
  absl::Status last_poll_;
  std::vector<std::string> unused_settings_;  // Those that the log has named.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_LOADER_H_

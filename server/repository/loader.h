#ifndef RAGTIME_SERVER_REPOSITORY_LOADER_H_
#define RAGTIME_SERVER_REPOSITORY_LOADER_H_

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/framework/target.h"
#include "server/profiler.h"
#include "server/repository/discovery.h"
#include "server/repository/fingerprint.h"
#include "server/repository/repository.h"

namespace ragtime {

// Brings models from disk into the repository. A model switches only once all its new versions have
// loaded, so a failure leaves the old ones serving. Only one thread may use it at a time.
class Loader {
 public:
  Loader(ModelPaths model_paths, Target target, Repository& repository,
         Profiler* profiler = nullptr)
      : model_paths_(std::move(model_paths)),
        target_(std::move(target)),
        repository_(repository),
        profiler_(profiler) {}

  // Finds the models to load at start-up, and lists them in the repository as loading. Models for
  // other backends are listed as unavailable, and are not among the start-up models.
  absl::Status FindStartUpModels();
  // Returns how many of those models loaded.
  int LoadStartUpModels(const std::stop_token& stop = {});
  int start_up_model_count() const { return static_cast<int>(start_up_models_.size()); }

  // The name is only ever compared with those found on disk. It never becomes a path.
  absl::Status Load(const std::string& name);
  absl::Status Unload(const std::string& name);

  // Unloads the models whose files are gone, and loads those that are new or changed. It acts only
  // once two polls in a row have seen the same files. A file that is still being written is thus
  // left alone, and so is a model whose folders cannot be read.
  void Poll();

 private:
  struct Fingerprints {
    std::optional<Fingerprint> polled;  // From the last poll, if that found the model.
    Fingerprint loaded;                 // From the last attempt to load the model.
    std::filesystem::path place;        // Where the model was last found.
  };

  // Logs the error, unless the last poll had the same one.
  void NotePollError(const absl::Status& error);
  // Also loads an ensemble's steps before it, and the ensembles that the model is a step of after
  // it.
  absl::Status LoadFrom(const ModelSource& source);
  absl::Status LoadAlone(const ModelSource& source);
  // Returns the sources of those of the model's steps that the server's folders hold.
  std::vector<ModelSource> FindSteps(const ModelSource& source) const;
  void UnloadEnsemblesOf(const std::string& step);
  // Fails, and lists the model as unavailable, if it is for another backend.
  absl::Status CheckBackend(const ModelSource& source);
  void LogUnusedSettings(const std::vector<ModelSource>& sources);

  const ModelPaths model_paths_;
  const Target target_;
  Repository& repository_;
  Profiler* const profiler_;  // It may be null.
  std::vector<ModelSource> start_up_models_;
  std::map<std::string, Fingerprints> fingerprints_;
  struct Ensemble {
    ModelSource source;
    std::set<std::string> steps;
  };
  std::map<std::string, Ensemble> ensembles_;  // Those that are wanted, served or not.
  std::set<std::string> loading_;
  absl::Status last_poll_;
  std::vector<std::string> unused_settings_;  // The log has warned of these already.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_LOADER_H_

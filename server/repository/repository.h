#ifndef RAGTIME_SERVER_REPOSITORY_REPOSITORY_H_
#define RAGTIME_SERVER_REPOSITORY_REPOSITORY_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/model/model.h"
#include "server/repository/config_signature.h"
#include "server/repository/model_config.h"

namespace ragtime {

// One version of a model. Holding it keeps the model alive, whatever is unloaded meanwhile.
struct Servable {
  std::string name;
  std::string version;
  std::shared_ptr<const Model> model;
  Config config;
  ConfigSignature config_signature;  // The one that metadata shows.
  // The same tensors with the other completion. It serves a request that only it admits, so that a
  // Triton repository takes both Triton's shapes and the model's own.
  std::optional<ConfigSignature> second_config_signature;
};

// What the server serves at this moment. Thread-safe.
class Repository {
 public:
  using Versions = std::map<int64_t, std::shared_ptr<const Servable>>;

  struct Entry {
    // "READY", "LOADING" or "UNAVAILABLE"
    std::string state() const;

    Versions versions;
    // With no versions, what requests get: UNAVAILABLE while it loads, FAILED_PRECONDITION if that
    // failed, and NOT_FOUND if it is not meant to be loaded. Else, why the last reload failed.
    absl::Status status;
    bool awaited = false;            // One of the start-up set that has yet to load.
    bool for_other_backend = false;  // Its trouble is that it is no ONNX model.
  };

  // An empty version means the highest. Errors name the model.
  absl::StatusOr<std::shared_ptr<const Servable>> Find(const std::string& name,
                                                       const std::string& version) const;
  std::map<std::string, Entry> List() const;
  bool Knows(const std::string& name) const;

  // Whether nothing is awaited, and the server is not about to stop.
  bool ready() const;
  void Drain();
  void StopAwaiting();

  // Each of these leaves requests that are under way with the version that they found.
  void MarkLoading(const std::string& name, bool awaited = false);
  void Publish(const std::string& name, Versions versions);
  void MarkFailed(const std::string& name, const absl::Status& reason);
  void MarkForOtherBackend(const std::string& name, const absl::Status& reason);
  void MarkUnloaded(const std::string& name);
  void Forget(const std::string& name);

 private:
  // Returns the old entry, so that its models are freed outside the lock.
  Entry Replace(const std::string& name, Entry entry);

  mutable absl::Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_REPOSITORY_H_

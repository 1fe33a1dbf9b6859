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

class DerivedModels;
struct Generator;
class Profile;
namespace text {
struct TextModel;
}  // namespace text

// The names of an output's classes, or why they could not be read.
using Labels = absl::StatusOr<std::vector<std::string>>;

// One version of a model. Holding it keeps the model alive, whatever is unloaded meanwhile.
struct Servable {
  std::string name;
  std::string version;
  std::shared_ptr<const Model> model;
  Config config;
  ConfigSignature config_signature;  // The model's metadata shows this signature.
  // This has the same tensors, with the other ConfigSignature::Completion. It serves a request that
  // does not fit the first signature, so a model in a Triton repository takes both Triton's shapes
  // and its own.
  std::optional<ConfigSignature> second_config_signature;
  std::shared_ptr<Profile> profile;  // It is null without --profile.
  absl::StatusOr<std::shared_ptr<const text::TextModel>> text =
      absl::FailedPreconditionError("the model takes no texts");
  // For each output that has a label_filename in the configuration, the lines of that file. For the
  // output of a ZipMap, its keys.
  std::map<std::string, std::shared_ptr<const Labels>> labels;
  std::shared_ptr<DerivedModels> derived;
  absl::StatusOr<std::shared_ptr<const Generator>> generator = absl::FailedPreconditionError(
      "the model does not generate: it has no inputs past_key_values. Export a decoder with its "
      "past, as with optimum-cli's task text-generation-with-past");
  std::shared_ptr<Profile> step_profile;  // It is null without --profile.
  std::filesystem::path file;
};

// The models that the server knows at this moment, with their states. The class is thread-safe.
class Repository {
 public:
  using Versions = std::map<int64_t, std::shared_ptr<const Servable>>;

  struct Entry {
    // Returns "READY", "LOADING" or "UNAVAILABLE".
    std::string state() const;

    Versions versions;
    // If there are no versions, requests get this error: UNAVAILABLE while the model loads,
    // FAILED_PRECONDITION if loading failed, and NOT_FOUND if it was unloaded. If there are
    // versions, this says why the last reload failed.
    absl::Status status;
    bool awaited = false;            // The server is not ready until this model has loaded.
    bool for_other_backend = false;  // It is unavailable because it is not an ONNX model.
  };

  // An empty version means the highest. Errors name the model.
  absl::StatusOr<std::shared_ptr<const Servable>> Find(const std::string& name,
                                                       const std::string& version) const;
  std::map<std::string, Entry> List() const;
  bool Knows(const std::string& name) const;

  // The server is ready if no model is awaited, and Drain has not been called.
  bool ready() const;
  void Drain();
  void StopAwaiting();

  // None of these affects a request that is under way, which keeps the version that it found.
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

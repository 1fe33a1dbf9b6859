// Triton's config.pbtxt, apart from its inputs and outputs, which config_signature.h deals with.

#ifndef RAGTIME_SERVER_REPOSITORY_MODEL_CONFIG_H_
#define RAGTIME_SERVER_REPOSITORY_MODEL_CONFIG_H_

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "engine/model/settings.h"
#include "engine/scheduler/job.h"
#include "inference/config.pb.h"
#include "server/repository/discovery.h"

namespace ragtime {

class Config {
 public:
  // Refuses what would change results if it were ignored. Without a file, every field has its
  // default.
  static absl::StatusOr<Config> Read(const ModelSource& source);

  // Returns the model's backend or platform, if that does not run ONNX. It returns nothing for a
  // configuration that cannot be read.
  static std::optional<std::string> OtherBackend(const ModelSource& source);
  // Returns the models that an ensemble's steps run. Any other model has none.
  static std::set<std::string> StepsOf(const ModelSource& source);

  // The message has only the fields that Ragtime honours, and all the parameters.
  const inference::ModelConfig& message() const { return message_; }
  // The names of the fields and parameters that Ragtime ignores.
  const std::set<std::string>& ignored() const { return ignored_; }
  const Settings& settings() const { return settings_; }
  // Whether the file has any field besides `parameters`. A file with only those may have been
  // written just for Ragtime's settings.
  bool is_for_triton() const { return is_for_triton_; }
  bool is_ensemble() const { return message_.has_ensemble_scheduling(); }

  // Returns the file of each version that is to be served. There is at least one.
  absl::StatusOr<std::map<int64_t, std::filesystem::path>> ChooseFiles(
      const ModelSource& source) const;

  // Returns how long a sequence stays open without a chunk.
  Clock::duration idle_time() const;

  // Returns how a request waits if it asks for this priority and timeout. Either may be 0 for none.
  Queueing QueueingFor(uint64_t priority, uint64_t timeout_microseconds) const;

 private:
  // Both add to `ignored_`. The second returns the parameters that are settings.
  void DropIgnoredFields(const std::string& name);
  std::map<std::string, std::string> ExtractSettings();

  inference::ModelConfig message_;
  std::set<std::string> ignored_;
  bool is_for_triton_ = false;
  Settings settings_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_MODEL_CONFIG_H_

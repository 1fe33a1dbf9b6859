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
  // Refuses what would change results if it were ignored. Without a file, all is at its default.
  static absl::StatusOr<Config> Read(const ModelSource& source);

  // The backend or platform that a model is for, if that is not one for ONNX. A configuration that
  // cannot be read gives nothing.
  static std::optional<std::string> OtherBackend(const ModelSource& source);

  // Only what is honoured, and all the parameters.
  const inference::ModelConfig& message() const { return message_; }
  // The names of the fields that are not.
  const std::set<std::string>& ignored() const { return ignored_; }
  const Settings& settings() const { return settings_; }
  // Whether the file has anything but parameters, which may be there only for our settings.
  bool is_for_triton() const { return is_for_triton_; }

  // The file of each version that is to be served. There is at least one.
  absl::StatusOr<std::map<int64_t, std::filesystem::path>> ChooseFiles(
      const ModelSource& source) const;

  // For a request that asks for this priority and timeout, either of which may be 0 for none.
  Queueing QueueingFor(uint64_t priority, uint64_t timeout_microseconds) const;

 private:
  // Both add to `ignored_`. The second returns the parameters that are settings.
  void SetAsideWhatDoesNotApply(const std::string& name);
  std::map<std::string, std::string> SortParameters();

  inference::ModelConfig message_;
  std::set<std::string> ignored_;
  bool is_for_triton_ = false;
  Settings settings_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_MODEL_CONFIG_H_

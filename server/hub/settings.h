#ifndef RAGTIME_SERVER_HUB_SETTINGS_H_
#define RAGTIME_SERVER_HUB_SETTINGS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace ragtime::hub {

// What the variables of Hugging Face's own libraries say.
struct Settings {
  static absl::StatusOr<Settings> FromEnvironment();

  std::string endpoint;
  std::filesystem::path cache;
  std::string token;         // It may be empty.
  std::string certificates;  // If it is not empty, this file has the CAs to trust.
  bool is_offline = false;
  bool shows_progress = true;
  long patience_seconds = 10;  // A transfer that moves nothing for this long has broken.
};

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_SETTINGS_H_

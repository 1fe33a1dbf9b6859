#ifndef RAGTIME_SERVER_API_MODEL_CONTROL_H_
#define RAGTIME_SERVER_API_MODEL_CONTROL_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "inference/management.pb.h"

namespace ragtime {

// The calls that look at the server's folders. The disk may be slow, so each of them returns at
// once, and calls `done` later, on any thread.
struct ModelControl {
  enum class Change { kLoad, kUnload };
  using Changed = std::function<void(const absl::Status&)>;
  using Indexed = std::function<void(const absl::StatusOr<inference::RepositoryIndexResponse>&)>;

  static constexpr const char* kLoadTakesNoParameters =
      "a load takes no configuration or files: models come only from the server's folders";

  std::function<void(Change, const std::string& name, const Changed& done)> change;
  std::function<void(const inference::RepositoryIndexRequest&, const Indexed& done)> index;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_MODEL_CONTROL_H_

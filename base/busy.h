#ifndef RAGTIME_BASE_BUSY_H_
#define RAGTIME_BASE_BUSY_H_

#include "absl/strings/cord.h"
#include "base/status.h"

namespace ragtime {

inline constexpr absl::string_view kBusyMark = "ragtime/busy";

// Returns RESOURCE_EXHAUSTED, marked as being due to other requests. Unlike a request that is too
// large, this one may succeed if it is sent again.
template <typename... Args>
absl::Status Busy(fmt::format_string<Args...> format, Args&&... args) {
  absl::Status status = Exhausted(format, std::forward<Args>(args)...);
  status.SetPayload(kBusyMark, absl::Cord());
  return status;
}

inline bool IsBusy(const absl::Status& status) { return status.GetPayload(kBusyMark).has_value(); }

}  // namespace ragtime

#endif  // RAGTIME_BASE_BUSY_H_

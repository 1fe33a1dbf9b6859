// Assertions about absl::Status.

#ifndef RAGTIME_TESTS_STATUS_H_
#define RAGTIME_TESTS_STATUS_H_

#include <gmock/gmock.h>

#include <stdexcept>

#include "base/status.h"

namespace ragtime {

// The value; an error ends the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// An error ends the test.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Matches a Status or a StatusOr.
MATCHER_P2(Fails, code, words, "") {
  const absl::Status status = [&] {
    if constexpr (requires { arg.status(); }) {
      return arg.status();
    } else {
      return arg;
    }
  }();
  *result_listener << status;
  return status.code() == code && MessageOf(status).find(words) != std::string_view::npos;
}

}  // namespace ragtime

#endif  // RAGTIME_TESTS_STATUS_H_

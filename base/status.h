// Making and passing on errors.

#ifndef RAGTIME_BASE_STATUS_H_
#define RAGTIME_BASE_STATUS_H_

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace ragtime {

template <typename... Args>
absl::Status Error(absl::StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// The input is wrong.
template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(absl::StatusCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// The input may be right, but Ragtime cannot handle it.
template <typename... Args>
absl::Status Unsupported(fmt::format_string<Args...> format, Args&&... args) {
  return Error(absl::StatusCode::kUnimplemented, format, std::forward<Args>(args)...);
}

// The input is past a limit.
template <typename... Args>
absl::Status Exhausted(fmt::format_string<Args...> format, Args&&... args) {
  return Error(absl::StatusCode::kResourceExhausted, format, std::forward<Args>(args)...);
}

// Text from a request, in quotes, escaped, and short enough for the header that carries an error.
// C strings need this too: Debian's spdlog carries a copy of fmt whose "{:?}" throws on them.
inline std::string Quoted(std::string_view text, size_t most_bytes = 100) {
  return fmt::format("{:?}{}", text.substr(0, most_bytes), text.size() > most_bytes ? "..." : "");
}

inline std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

// Gives an error another message. It keeps its code and its payloads.
inline absl::Status WithMessage(const absl::Status& error, const std::string& message) {
  absl::Status result(error.code(), message);
  error.ForEachPayload(
      [&](absl::string_view type, const absl::Cord& payload) { result.SetPayload(type, payload); });
  return result;
}

// Turns an error's message into "context: message".
inline absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok() || context.empty()) return status;
  return WithMessage(status, fmt::format("{}: {}", context, MessageOf(status)));
}

template <typename T>
absl::StatusOr<T> Within(std::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Within(context, result.status());
}

}  // namespace ragtime

#define RAGTIME_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

// `target` is a declaration or something to assign to.
#define RAGTIME_ASSIGN_OR_RETURN(target, expression) \
  RAGTIME_ASSIGN_THROUGH(RAGTIME_PASTE(result_, __COUNTER__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RAGTIME_ASSIGN_THROUGH(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return std::move(result).status();     \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define RAGTIME_PASTE(a, b) RAGTIME_PASTE_EXPANDED(a, b)
#define RAGTIME_PASTE_EXPANDED(a, b) a##b

#endif  // RAGTIME_BASE_STATUS_H_

#ifndef RAGTIME_BASE_FILES_H_
#define RAGTIME_BASE_FILES_H_

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace ragtime {

// These errors say only what went wrong, not with which file.
inline absl::Status LastSystemError() {
  return Invalid("{}", std::generic_category().message(errno));
}

inline absl::StatusOr<std::string> ReadAll(std::istream& stream) {
  errno = 0;
  std::ostringstream content;
  if (content << stream.rdbuf() || errno == 0) return std::move(content).str();
  return LastSystemError();
}

inline absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return file ? ReadAll(file) : LastSystemError();
}

// Without the byte-order mark and the blank space that editors put around it.
inline std::string Trimmed(absl::string_view text) {
  return std::string(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
}

// A certificate, a key or a token.
inline absl::StatusOr<std::string> ReadCredential(const std::string& path) {
  RAGTIME_ASSIGN_OR_RETURN(const std::string content, Within(Quoted(path, 300), ReadFile(path)));
  if (Trimmed(content).empty()) return Invalid("{} is empty", Quoted(path, 300));
  return Trimmed(content);
}

// It travels in a header, which takes only visible ASCII.
inline absl::StatusOr<std::string> ReadToken(const std::string& path) {
  RAGTIME_ASSIGN_OR_RETURN(std::string token, ReadCredential(path));
  if (std::ranges::all_of(token, absl::ascii_isgraph)) return token;
  return Invalid("{} must hold one token, of ASCII without spaces", Quoted(path, 300));
}

}  // namespace ragtime

#endif  // RAGTIME_BASE_FILES_H_

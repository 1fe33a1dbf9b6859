// What the operators that read strings as text share.

#ifndef RAGTIME_ENGINE_OPERATORS_STRINGS_PATTERNS_H_
#define RAGTIME_ENGINE_OPERATORS_STRINGS_PATTERNS_H_

#include <re2/re2.h>

#include <memory>

#include "base/utf8.h"
#include "engine/framework/node_reader.h"
#include "engine/tensor/strings.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::ops {

// That of one call of RE2, apart from the bytes that it reads.
inline constexpr int64_t kCostOfMatch = 256;

// ONNX specifies RE2's syntax. Of the matches that start first, a search finds the longest.
inline std::unique_ptr<const RE2> CompilePattern(NodeReader& node, const std::string& pattern) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  auto compiled = std::make_unique<const RE2>(pattern, options);
  if (!compiled->ok())
    node.Fail(
        Invalid("RE2 refuses the pattern {}: {}", Quoted(pattern), Quoted(compiled->error())));
  return compiled;
}

inline absl::Status CheckUtf8(const Tensor& strings) {
  for (int64_t i = 0, count = strings.size(); i < count; ++i) {
    if (!IsUtf8(StringAt(strings, i))) return Invalid("string {} is not UTF-8", i);
  }
  return absl::OkStatus();
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_STRINGS_PATTERNS_H_

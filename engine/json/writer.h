// Writes the values of JSON. Callers put the brackets and the commas around them.

#ifndef RAGTIME_ENGINE_JSON_WRITER_H_
#define RAGTIME_ENGINE_JSON_WRITER_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace ragtime {

// Returns the text in quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// These append the fewest digits that read back as the same number. JSON has neither NaN nor
// infinity. They become the strings "NaN", "Infinity" and "-Infinity", as in protobuf's JSON.
void AppendJson(float number, std::string& to);
void AppendJson(double number, std::string& to);
// Appends an array.
void AppendJson(absl::Span<const float> numbers, std::string& to);

template <typename Float>
std::string JsonNumber(Float number) {
  std::string text;
  AppendJson(number, text);
  return text;
}

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_JSON_WRITER_H_

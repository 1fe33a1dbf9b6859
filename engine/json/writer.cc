#include "engine/json/writer.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace ragtime {
namespace {

template <typename Float>
void AppendFloat(Float number, std::string& to) {
  if (!std::isfinite(number)) {
    to += std::isnan(number) ? R"("NaN")" : number > 0 ? R"("Infinity")" : R"("-Infinity")";
    return;
  }
  char buffer[32];
  const std::string_view text(buffer, std::to_chars(buffer, std::end(buffer), number).ptr);
  to += text;
  // Python would otherwise read an integer, and -0 would lose its sign.
  if (text.find_first_of(".e") == std::string_view::npos) to += ".0";
}

}  // namespace

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void AppendJson(float number, std::string& to) { AppendFloat(number, to); }
void AppendJson(double number, std::string& to) { AppendFloat(number, to); }

void AppendJson(absl::Span<const float> numbers, std::string& to) {
  to += '[';
  for (const float& number : numbers) {
    if (&number != numbers.data()) to += ',';
    AppendFloat(number, to);
  }
  to += ']';
}

}  // namespace ragtime

#include "engine/model/settings.h"

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/tensor/shape.h"

namespace ragtime {
namespace {

absl::Status ParseAxis(const std::string& text, Settings::Axis& axis) {
  axis.reset();
  if (text == "none") return absl::OkStatus();
  if (!absl::SimpleAtoi(text, &axis.emplace()) || *axis < 0 || *axis >= kMaxRank) {
    return Invalid(R"({:?} is neither an axis, counted from 0, nor "none")", text);
  }
  return absl::OkStatus();
}

absl::Status Apply(const std::string& key, const std::string& value, Settings& settings) {
  if (!Settings::IsKey(key)) {
    return Invalid(
        "the keys are batch_axis, batch_axis:TENSOR, sequence_axis:TENSOR, lengths_from, max_rows, "
        "precision and rewrite");
  }
  const std::string tensor = key.substr(key.find(':') + 1);
  if (key == "batch_axis") return ParseAxis(value, settings.batch_axis.emplace());
  if (key.starts_with("batch_axis:")) return ParseAxis(value, settings.batch_axes[tensor]);
  if (key.starts_with("sequence_axis:")) return ParseAxis(value, settings.sequence_axes[tensor]);
  if (key == "lengths_from") {
    settings.lengths_from = value;
  } else if (key == "precision") {
    if (value != "fp32" && value != "bf16") return Invalid("{:?} is not fp32 or bf16", value);
    settings.bfloats = value == "bf16";
  } else if (key == "rewrite") {
    if (!absl::SimpleAtob(value, &settings.rewrite))
      return Invalid("{:?} is not true or false", value);
  } else if (!absl::SimpleAtoi(value, &settings.max_rows.emplace()) || *settings.max_rows < 1) {
    return Invalid("{:?} is not a positive number", value);
  }
  return absl::OkStatus();
}

}  // namespace

bool Settings::IsKey(const std::string& key) {
  return key == "batch_axis" || key == "lengths_from" || key == "max_rows" || key == "precision" ||
         key == "rewrite" || key.starts_with("batch_axis:") || key.starts_with("sequence_axis:");
}

absl::StatusOr<Settings> Settings::Parse(const std::map<std::string, std::string>& pairs) {
  Settings settings;
  for (const auto& [key, value] : pairs) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("setting {:?}", key), Apply(key, value, settings)));
  }
  return settings;
}

}  // namespace ragtime

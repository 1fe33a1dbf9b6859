#include "engine/model/settings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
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

absl::Status ParseDevice(const std::string& text, Settings& settings) {
  if (text == "cpu") return absl::OkStatus();
  settings.device = Device::kOpenCl;
  absl::string_view index = text;
  if (text == "opencl" ||
      (absl::ConsumePrefix(&index, "opencl:") &&
       absl::SimpleAtoi(index, &settings.device_index.emplace()) && *settings.device_index >= 0)) {
    return absl::OkStatus();
  }
  return Invalid("{:?} is not cpu, opencl, or opencl:N with a number from --list-devices", text);
}

absl::Status ParseBool(const std::string& text, bool& value) {
  return absl::SimpleAtob(text, &value) ? absl::OkStatus()
                                        : Invalid("{:?} is not true or false", text);
}

absl::Status ParseCount(const std::string& text, int64_t& count) {
  if (absl::SimpleAtoi(text, &count) && count >= 1) return absl::OkStatus();
  return Invalid("{:?} is not a positive integer", text);
}

absl::Status ParseSeconds(const std::string& text, double& seconds) {
  if (absl::SimpleAtod(text, &seconds) && seconds > 0 && seconds <= 1e8) return absl::OkStatus();
  return Invalid("{:?} is not a number of seconds above 0", text);
}

// These are all the keys that name no tensor.
constexpr const char* kKeys[] = {"batch_axis",   "device",     "device_memory", "idle_seconds",
                                 "lengths_from", "max_length", "max_rows",      "normalize",
                                 "pooling",      "precision",  "prompt_name",   "rewrite",
                                 "stream",       "truncate"};

absl::Status Apply(const std::string& key, const std::string& value, Settings& settings) {
  if (!Settings::IsKey(key)) {
    return Invalid("the keys are batch_axis:TENSOR, sequence_axis:TENSOR, state:INPUT, {}",
                   absl::StrJoin(kKeys, ", "));
  }
  const std::string tensor = key.substr(key.find(':') + 1);
  if (key == "batch_axis") return ParseAxis(value, settings.batch_axis.emplace());
  if (key.starts_with("batch_axis:")) return ParseAxis(value, settings.batch_axes[tensor]);
  if (key.starts_with("sequence_axis:")) return ParseAxis(value, settings.sequence_axes[tensor]);
  if (key == "device") return ParseDevice(value, settings);
  if (key == "idle_seconds") return ParseSeconds(value, settings.idle_seconds.emplace());
  if (key == "max_length") return ParseCount(value, settings.max_length.emplace());
  if (key == "max_rows") return ParseCount(value, settings.max_rows.emplace());
  if (key == "normalize") return ParseBool(value, settings.normalize.emplace());
  if (key == "rewrite") return ParseBool(value, settings.rewrite);
  if (key == "stream") return ParseBool(value, settings.stream);
  if (key == "truncate") return ParseBool(value, settings.truncate);
  if (key.starts_with("state:")) {
    settings.states.push_back({tensor, value});
    settings.needs_sequence_id = true;
  } else if (key == "device_memory") {
    if (value != "image" && value != "buffer") return Invalid("{:?} is not image or buffer", value);
    settings.uses_images = value == "image";
  } else if (key == "lengths_from") {
    settings.lengths_from = value;
  } else if (key == "prompt_name") {
    settings.prompt_name = value;
  } else if (key == "pooling") {
    if (value != "mean" && value != "max" && value != "first" && value != "last")
      return Invalid("{:?} is not mean, max, first or last", value);
    settings.pooling = value;
  } else {
    if (value != "fp32" && value != "bf16" && value != "fp16" && value != "int8")
      return Invalid("{:?} is not fp32, bf16, fp16 or int8", value);
    settings.precision = *DTypeNamed(absl::AsciiStrToUpper(value));
  }
  return absl::OkStatus();
}

}  // namespace

bool Settings::IsKey(const std::string& key) {
  return std::ranges::count(kKeys, key) > 0 || key.starts_with("batch_axis:") ||
         key.starts_with("sequence_axis:") || key.starts_with("state:");
}

absl::StatusOr<Settings> Settings::Parse(const std::map<std::string, std::string>& pairs) {
  Settings settings;
  for (const auto& [key, value] : pairs) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("setting {:?}", key), Apply(key, value, settings)));
  }
  return settings;
}

}  // namespace ragtime

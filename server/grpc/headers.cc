#include "server/grpc/headers.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace ragtime {
namespace {

// A timeout has up to eight digits, and then a letter for its unit.
std::optional<std::chrono::nanoseconds> ParseTimeout(std::string_view text) {
  constexpr std::string_view kUnits = "HMSmun";
  constexpr double kNanoseconds[] = {3600e9, 60e9, 1e9, 1e6, 1e3, 1};
  constexpr double kLongest = 1e18;  // About thirty years, which no clock overflows with.
  if (text.size() < 2 || text.size() > 10) return std::nullopt;  // Some clients send nine digits.
  const size_t unit = kUnits.find(text.back());
  const std::string digits(text.substr(0, text.size() - 1));
  if (unit == kUnits.npos || !std::ranges::all_of(digits, absl::ascii_isdigit)) return std::nullopt;
  const double nanoseconds = std::min(std::stod(digits) * kNanoseconds[unit], kLongest);
  return std::chrono::nanoseconds(static_cast<int64_t>(nanoseconds));
}

}  // namespace

void RequestHeaders::Add(std::string_view name, std::string_view value, Clock::time_point now) {
  if (name == ":method") {
    is_post = value == "POST";
  } else if (name == ":path") {
    path = value;
  } else if (name == "content-type") {
    is_grpc = value.starts_with("application/grpc") && !value.starts_with("application/grpc-web");
  } else if (name == "authorization") {
    authorization = value;
  } else if (name == "grpc-encoding" && value != "identity") {
    const bool is_known = value == "gzip" || value == "deflate";
    compression = is_known ? Compression::kGzipOrDeflate : Compression::kOther;
  } else if (name == "grpc-timeout") {
    const std::optional<std::chrono::nanoseconds> timeout = ParseTimeout(value);
    if (timeout) deadline = now + *timeout;
    if (!timeout) error = Invalid("grpc-timeout is {}, which is no duration", Quoted(value));
  }
}

absl::Status RequestHeaders::CheckCompression(bool is_compressed) const {
  if (!is_compressed || compression == Compression::kGzipOrDeflate) return absl::OkStatus();
  if (compression == Compression::kOther) {
    return Unsupported("the message's compression is not supported; use gzip or deflate");
  }
  return absl::InternalError("the message is compressed, but the call has no grpc-encoding");
}

std::string StatusMessage(const absl::Status& status) {
  // Clients drop trailers of more than 8 KB, and escaping can triple a message.
  constexpr size_t kMostBytes = 2500;
  const std::string_view message = MessageOf(status).substr(0, kMostBytes);
  std::string escaped;
  for (size_t i = 0; i < message.size(); ++i) {
    // HTTP/2 forbids a space at either end of a header's value.
    const bool is_inner_space = message[i] == ' ' && i > 0 && i + 1 < message.size();
    if (is_inner_space || (absl::ascii_isgraph(message[i]) && message[i] != '%')) {
      escaped += message[i];
    } else {
      escaped += fmt::format("%{:02X}", static_cast<uint8_t>(message[i]));
    }
  }
  return escaped;
}

}  // namespace ragtime

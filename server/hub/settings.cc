#include "server/hub/settings.h"

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "base/files.h"

namespace ragtime::hub {
namespace {

namespace fs = std::filesystem;

// Returns the first of the variables that is not empty, or else `fallback`.
std::string Variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool IsSet(const char* name) {
  const std::string value = absl::AsciiStrToUpper(Variable({name}));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// A shell leaves "~" as it is in quotes, and so does a file of variables.
fs::path Path(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = Variable(names, fallback);
  return path.starts_with("~/") ? Variable({"HOME"}) + path.substr(1) : path;
}

// A libcurl that comes with Ragtime does not know where this system keeps its CAs. These are the
// places of Debian, Red Hat and SUSE, which the other distributions follow.
std::string SystemCertificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code error; fs::exists(path, error)) return path;
  }
  return "";
}

}  // namespace

absl::StatusOr<Settings> Settings::FromEnvironment() {
  const fs::path home = Path({"HF_HOME"}, Path({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  Settings settings = {
      .endpoint =
          std::string(absl::StripSuffix(Variable({"HF_ENDPOINT"}, "https://huggingface.co"), "/")),
      .cache = absolute(Path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
      .token = Trimmed(Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
                                ReadFile(Path({"HF_TOKEN_PATH"}, home / "token")).value_or(""))),
      .certificates =
          Variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, SystemCertificates()),
      .is_offline = IsSet("HF_HUB_OFFLINE") || IsSet("TRANSFORMERS_OFFLINE"),
      .shows_progress = !IsSet("HF_HUB_DISABLE_PROGRESS_BARS")};
  if (IsSet("HF_HUB_DISABLE_IMPLICIT_TOKEN")) settings.token.clear();
  if (!std::ranges::all_of(settings.token, absl::ascii_isgraph)) {
    return Invalid("the token in HF_TOKEN, or in its file, is not ASCII without spaces");
  }
  if (!absl::SimpleAtoi(Variable({"HF_HUB_DOWNLOAD_TIMEOUT"}, "10"), &settings.patience_seconds) ||
      settings.patience_seconds < 1) {
    return Invalid("HF_HUB_DOWNLOAD_TIMEOUT is not a whole number of seconds above 0");
  }
  return settings;
}

}  // namespace ragtime::hub

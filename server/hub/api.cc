#include "server/hub/api.h"

#include <curl/curl.h>
#include <re2/re2.h>

#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "engine/json/reader.h"
#include "server/hub/reference.h"

namespace ragtime::hub {
namespace {

using Write = absl::FunctionRef<absl::Status(std::string_view)>;

// One request. libcurl does not pass the token on when it is redirected to another host.
class Transfer {
 public:
  Transfer(const Settings& settings, const std::string& url) {
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_USERAGENT, "ragtime/" RAGTIME_VERSION);
    Set(CURLOPT_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
    Set(CURLOPT_FOLLOWLOCATION, 1L);
    Set(CURLOPT_MAXREDIRS, 10L);
    Set(CURLOPT_FAILONERROR, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, settings.patience_seconds);
    Set(CURLOPT_LOW_SPEED_TIME, settings.patience_seconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_ERRORBUFFER, cause_);
    if (!settings.certificates.empty()) Set(CURLOPT_CAINFO, settings.certificates.c_str());
    if (settings.token.empty()) return;
    Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    Set(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }

  void Set(CURLoption option, auto value) { curl_easy_setopt(curl_.get(), option, value); }

  absl::Status Run(Write write) {
    std::pair<Write, absl::Status> sink = {write, absl::OkStatus()};
    Set(CURLOPT_WRITEDATA, &sink);
    Set(
        CURLOPT_WRITEFUNCTION, +[](char* bytes, size_t /*one*/, size_t size, void* argument) {
          auto& [to, status] = *static_cast<decltype(sink)*>(argument);
          status = to({bytes, size});
          return status.ok() ? size : CURL_WRITEFUNC_ERROR;
        });
    const CURLcode result = curl_easy_perform(curl_.get());
    if (result == CURLE_OK || !sink.second.ok()) return sink.second;
    if (result == CURLE_RANGE_ERROR || status() == 416) return absl::OutOfRangeError(cause_);
    if (result != CURLE_HTTP_RETURNED_ERROR || status() == 429 || status() >= 500) {
      return Error(absl::StatusCode::kUnavailable, "{}", Quoted(cause_, 300));
    }
    const std::string reason = Field("X-Error-Message");
    return Error(absl::StatusCode::kNotFound, "the hub answers {}{}", status(),
                 reason.empty() ? "" : ", " + Quoted(reason, 300));
  }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // Returns a field of the last reply's header, or an empty string.
  std::string Field(const char* name) const {
    curl_header* field = nullptr;
    const CURLHcode result = curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &field);
    return result == CURLHE_OK ? field->value : "";
  }

  std::string RedirectUrl() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url != nullptr ? url : "";
  }

 private:
  char cause_[CURL_ERROR_SIZE] = {};
  const std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

// Of the characters in a plain path, only these two need it.
std::string Escaped(const std::string& path) {
  return absl::StrReplaceAll(path, {{" ", "%20"}, {"+", "%2B"}});
}

}  // namespace

absl::StatusOr<Listing> List(const Settings& settings, const std::string& repository,
                             const std::string& revision) {
  constexpr size_t kMostBytes = 32 << 20;
  std::string json;
  Transfer transfer(settings,
                    fmt::format("{}/api/models/{}/revision/{}", settings.endpoint, repository,
                                absl::StrReplaceAll(Escaped(revision), {{"/", "%2F"}})));
  RAGTIME_RETURN_IF_ERROR(transfer.Run([&](std::string_view bytes) {
    json += bytes;
    return json.size() <= kMostBytes ? absl::OkStatus() : Exhausted("the hub's answer is too long");
  }));
  RAGTIME_ASSIGN_OR_RETURN(const JsonDocument document,
                           Within("the hub's answer", JsonDocument::Parse(json)));
  Listing listing = {document.root()["sha"].String()};
  if (!RE2::FullMatch(listing.commit, "[0-9a-f]{40}")) document.root()["sha"].Expected("a commit");
  for (const JsonValue file : document.root()["siblings"]) {
    const std::string& path = file["rfilename"].String();
    if (IsPlainPath(path)) listing.files.insert(path);
  }
  RAGTIME_RETURN_IF_ERROR(Within("the hub's answer", document.status()));
  return listing;
}

// The hub redirects to its storage for a large file, and describes the file in that reply.
absl::StatusOr<RemoteFile> Locate(const Settings& settings, const std::string& repository,
                                  const std::string& commit, const std::string& path) {
  RemoteFile file = {
      fmt::format("{}/{}/resolve/{}/{}", settings.endpoint, repository, commit, Escaped(path))};
  Settings next = settings;
  std::string url = file.url;
  for (int redirects = 0; redirects < 10; ++redirects) {
    Transfer transfer(next, url);
    transfer.Set(CURLOPT_NOBODY, 1L);
    transfer.Set(CURLOPT_FOLLOWLOCATION, 0L);
    RAGTIME_RETURN_IF_ERROR(transfer.Run([](std::string_view) { return absl::OkStatus(); }));
    const bool is_linked = !transfer.Field("X-Linked-Size").empty();
    if (!is_linked && transfer.status() >= 300) {
      url = transfer.RedirectUrl();
      if (settings.endpoint.starts_with("https:") && !url.starts_with("https:")) break;
      if (!url.starts_with(settings.endpoint + "/")) next.token.clear();
      continue;
    }
    const std::string linked_etag = transfer.Field("X-Linked-ETag");
    if (RE2::FullMatch(linked_etag.empty() ? transfer.Field("ETag") : linked_etag,
                       R"re((?:W/)?"?([\w-]{1,128})"?)re", &file.etag) &&
        absl::SimpleAtoi(transfer.Field(is_linked ? "X-Linked-Size" : "Content-Length"),
                         &file.size) &&
        file.size >= 0) {
      return file;
    }
    return Invalid("the hub gives no ETag or no size for it");
  }
  return Invalid("the hub redirects in a circle, or away from HTTPS");
}

absl::Status Download(const Settings& settings, const RemoteFile& file, int64_t offset,
                      Write write) {
  Transfer transfer(settings, file.url);
  transfer.Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{offset});
  return transfer.Run(write);
}

}  // namespace ragtime::hub

// The calls of the Hub's HTTP API that a download needs.
//
// A failure that may pass is UNAVAILABLE. What the hub does not have, or does not show to this
// caller, is NOT_FOUND.

#ifndef RAGTIME_SERVER_HUB_API_H_
#define RAGTIME_SERVER_HUB_API_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/hub/settings.h"

namespace ragtime::hub {

// The files of a repository at one commit.
struct Listing {
  std::string commit;
  std::set<std::string> files;
};

struct RemoteFile {
  std::string url;
  std::string etag;  // It is a hash of the contents, and safe as the name of a file.
  int64_t size;
};

absl::StatusOr<Listing> List(const Settings& settings, const std::string& repository,
                             const std::string& revision);
absl::StatusOr<RemoteFile> Locate(const Settings& settings, const std::string& repository,
                                  const std::string& commit, const std::string& path);

// Hands `write` the file's bytes from `offset` on, piece by piece. It fails with OUT_OF_RANGE if
// the hub can only start at 0.
absl::Status Download(const Settings& settings, const RemoteFile& file, int64_t offset,
                      absl::FunctionRef<absl::Status(std::string_view)> write);

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_API_H_

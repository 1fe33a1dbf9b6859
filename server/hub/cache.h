#ifndef RAGTIME_SERVER_HUB_CACHE_H_
#define RAGTIME_SERVER_HUB_CACHE_H_

#include <filesystem>
#include <optional>
#include <string>

#include "server/hub/api.h"

namespace ragtime::hub {

// One repository in Hugging Face's cache, which other programs may be using at the same time.
//
//   models--OWNER--NAME/blobs/ETAG               a file's contents
//   models--OWNER--NAME/snapshots/COMMIT/PATH    a link to those
//   models--OWNER--NAME/refs/REVISION            the commit that a branch or a tag last had
//   .locks/models--OWNER--NAME/ETAG.lock         held by whoever downloads that blob
class CachedRepository {
 public:
  CachedRepository(const Settings& settings, std::string repository);

  // Lists the files that the cache has for a revision.
  std::optional<Listing> List(const std::string& revision) const;
  std::filesystem::path Snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }

  // Downloads a file into its snapshot, unless it is there. It goes on where an earlier download
  // broke off.
  absl::Status Fetch(const std::string& commit, const std::string& path) const;
  absl::Status Remember(const std::string& revision, const std::string& commit) const;

 private:
  absl::Status FetchBlob(const std::string& path, const RemoteFile& file) const;

  const Settings& settings_;
  const std::string repository_;
  const std::filesystem::path folder_;
};

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_CACHE_H_

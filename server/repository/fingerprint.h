// Tells whether a model's files have changed.

#ifndef RAGTIME_SERVER_REPOSITORY_FINGERPRINT_H_
#define RAGTIME_SERVER_REPOSITORY_FINGERPRINT_H_

#include <filesystem>
#include <map>
#include <string>

#include "server/repository/discovery.h"

namespace ragtime {

// The state of some files at one time, as the file system reports it. Their contents are not read.
class Fingerprint {
 public:
  Fingerprint() = default;
  // Covers the configuration, and what is in each version's folder.
  explicit Fingerprint(const ModelSource& source);

  // Also covers a file that a load is about to read, or would read if it existed.
  void Add(const std::filesystem::path& file);

  // Returns the present state of the source, and of the files that were added to this fingerprint.
  Fingerprint Retake(const ModelSource& source) const;

  bool AddedFilesAreUnchanged() const;

  bool operator==(const Fingerprint&) const = default;

 private:
  void AddTree(const std::filesystem::path& path, int depth);

  std::map<std::filesystem::path, std::string> of_source_;
  std::map<std::filesystem::path, std::string> added_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_FINGERPRINT_H_

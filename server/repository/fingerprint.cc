#include "server/repository/fingerprint.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

namespace ragtime {
namespace {

namespace fs = std::filesystem;

// Returns an empty string if there is no such file. The stamp includes ctime, because `cp -p` and
// rsync preserve mtime.
std::string Stamp(const fs::path& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return "";
  return fmt::format("{} {} {}.{} {}.{}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

}  // namespace

Fingerprint::Fingerprint(const ModelSource& source) {
  AddTree(source.config, 0);
  for (const auto& [version, path] : source.versions) AddTree(path, 2);
}

void Fingerprint::Add(const fs::path& file) { added_.try_emplace(file, Stamp(file)); }

Fingerprint Fingerprint::Retake(const ModelSource& source) const {
  Fingerprint now(source);
  for (const auto& [file, stamp] : added_) now.Add(file);
  return now;
}

bool Fingerprint::AddedFilesAreUnchanged() const {
  return std::ranges::all_of(added_,
                             [](const auto& file) { return Stamp(file.first) == file.second; });
}

void Fingerprint::AddTree(const fs::path& path, int depth) {
  of_source_[path] = Stamp(path);
  if (depth == 0) return;
  std::error_code error;
  for (fs::directory_iterator i(path, error); !error && i != end(i); i.increment(error)) {
    if (!i->path().filename().string().starts_with('.')) AddTree(i->path(), depth - 1);
  }
}

}  // namespace ragtime

#include "server/hub/cache.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/progress.h"
#include "server/hub/reference.h"

namespace ragtime::hub {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const fs::path& path, const std::error_code& error) {
  if (!error) return absl::OkStatus();
  return Invalid("cannot write {:?}: {}. HF_HOME says where the cache is", path.string(),
                 error.message());
}

absl::Status CannotWrite(const fs::path& path) {
  return CannotWrite(path, {errno != 0 ? errno : EIO, std::generic_category()});
}

absl::Status MakeFolderFor(const fs::path& file) {
  std::error_code error;
  create_directories(file.parent_path(), error);
  return CannotWrite(file.parent_path(), error);
}

int64_t SizeOf(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

// The hub's ETag is the SHA-256 of a large file, and the SHA-1 that Git gives a small one. A mirror
// may have ETags of its own, and only the size can then be checked.
bool IsIntact(const fs::path& path, const RemoteFile& file) {
  if (SizeOf(path) != file.size) return false;
  const bool is_git = file.etag.size() == 40;
  if (!is_git && file.etag.size() != 64) return true;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(hash.get(), is_git ? EVP_sha1() : EVP_sha256());
  const std::string header = fmt::format("blob {}", file.size);
  if (is_git) EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  std::ifstream stream(path, std::ios::binary);
  for (std::string block(1 << 20, '\0');
       stream.read(block.data(), std::ssize(block)).gcount() > 0;) {
    EVP_DigestUpdate(hash.get(), block.data(), stream.gcount());
  }
  std::string digest(file.etag.size() / 2, '\0');
  EVP_DigestFinal(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return absl::BytesToHexString(digest) == file.etag;
}

// Appends the rest of the file to `partial`.
absl::Status Resume(const Settings& settings, const std::string& name, const RemoteFile& file,
                    const fs::path& partial) {
  int64_t size = SizeOf(partial);
  std::ofstream stream(partial, std::ios::binary | std::ios::app);
  if (!stream) return CannotWrite(partial);
  if (size >= file.size) return absl::OkStatus();
  Progress progress(settings.shows_progress && isatty(STDERR_FILENO) == 1);
  RAGTIME_RETURN_IF_ERROR(Download(settings, file, size, [&](std::string_view bytes) {
    size += std::ssize(bytes);
    if (size > file.size) return absl::DataLossError("the hub sends more than the file's size");
    progress.Show(static_cast<double>(size) / static_cast<double>(file.size),
                  fmt::format("{} of {} MB of {}", size / 1'000'000, file.size / 1'000'000, name));
    return stream.write(bytes.data(), std::ssize(bytes)) ? absl::OkStatus() : CannotWrite(partial);
  }));
  if (!stream.flush()) return CannotWrite(partial);
  return size == file.size ? absl::OkStatus() : absl::UnavailableError("it has ended early");
}

}  // namespace

CachedRepository::CachedRepository(const Settings& settings, std::string repository)
    : settings_(settings),
      repository_(std::move(repository)),
      folder_(settings.cache / ("models--" + absl::StrReplaceAll(repository_, {{"/", "--"}}))) {}

std::optional<Listing> CachedRepository::List(const std::string& revision) const {
  Listing listing = {Trimmed(ReadFile(folder_ / "refs" / revision).value_or(revision))};
  if (!IsPlainPath(listing.commit)) return std::nullopt;
  const fs::path snapshot = Snapshot(listing.commit);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string path = entry->path().lexically_relative(snapshot);
    if (std::error_code dangling; entry->is_regular_file(dangling) && IsPlainPath(path)) {
      listing.files.insert(path);
    }
  }
  return error ? std::nullopt : std::optional(listing);
}

absl::Status CachedRepository::Fetch(const std::string& commit, const std::string& path) const {
  const fs::path link = Snapshot(commit) / path;
  std::error_code error;
  if (exists(link, error)) return absl::OkStatus();
  RAGTIME_ASSIGN_OR_RETURN(const RemoteFile file, Locate(settings_, repository_, commit, path));
  const fs::path lock_path =
      settings_.cache / ".locks" / folder_.filename() / (file.etag + ".lock");
  const fs::path blob = folder_ / "blobs" / file.etag;
  for (const fs::path& each : {lock_path, blob, link}) RAGTIME_RETURN_IF_ERROR(MakeFolderFor(each));

  const int lock = open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
  if (lock < 0) return CannotWrite(lock_path);
  const absl::Cleanup unlock = [lock] { close(lock); };
  if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    spdlog::info("{}: waiting for another program's download of {}", repository_, path);
    flock(lock, LOCK_EX);
  }
  if (exists(link, error)) return absl::OkStatus();
  if (!exists(blob, error)) RAGTIME_RETURN_IF_ERROR(FetchBlob(path, file));
  remove(link, error);  // Its blob may have been deleted.
  create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  return CannotWrite(link, error);
}

absl::Status CachedRepository::FetchBlob(const std::string& path, const RemoteFile& file) const {
  constexpr int kMostFruitlessTries = 3;
  const fs::path blob = folder_ / "blobs" / file.etag, partial = blob.string() + ".incomplete";
  std::error_code error;
  int64_t furthest = SizeOf(partial);
  if (file.size >= 1'000'000) {
    spdlog::info("{}: downloading {}, {:.1f} MB{}", repository_, path,
                 static_cast<double>(file.size) / 1e6,
                 furthest > 0 ? fmt::format(", from byte {} on", furthest) : "");
  }
  for (int fruitless = 0;;) {
    absl::Status status = Resume(settings_, path, file, partial);
    if (status.ok() && IsIntact(partial, file)) break;
    if (status.ok()) status = absl::DataLossError("its contents do not match the hub's checksum");
    const bool starts_anew = absl::IsDataLoss(status) || absl::IsOutOfRange(status);
    if (starts_anew) remove(partial, error);
    fruitless = SizeOf(partial) > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, SizeOf(partial));
    if ((!starts_anew && !absl::IsUnavailable(status)) || fruitless == kMostFruitlessTries)
      return status;
    spdlog::warn("{}: {}: {}; trying again", repository_, path, MessageOf(status));
    absl::SleepFor(absl::Milliseconds(250) * fruitless);
  }
  rename(partial, blob, error);
  return CannotWrite(blob, error);
}

absl::Status CachedRepository::Remember(const std::string& revision,
                                        const std::string& commit) const {
  const fs::path ref = folder_ / "refs" / revision;
  // A cache that is up to date may be read-only.
  if (revision == commit || ReadFile(ref).value_or("") == commit) return absl::OkStatus();
  RAGTIME_RETURN_IF_ERROR(MakeFolderFor(ref));
  return std::ofstream(ref) << commit << std::flush ? absl::OkStatus() : CannotWrite(ref);
}

}  // namespace ragtime::hub

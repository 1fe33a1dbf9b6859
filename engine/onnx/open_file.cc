#include "engine/onnx/open_file.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "base/status.h"

namespace ragtime {
namespace {

namespace io = google::protobuf::io;

class RangeStream final : public io::CopyingInputStream {
 public:
  RangeStream(const OpenFile& file, int64_t begin, int64_t end)
      : file_(file), position_(begin), end_(end) {}

  int Read(void* buffer, int size) override {
    const int64_t offset = position_;
    const int count = Skip(size);
    const auto to = absl::MakeSpan(static_cast<std::byte*>(buffer), count);
    return file_.Read(offset, to).ok() ? count : -1;
  }

  int Skip(int count) override {
    count = static_cast<int>(std::min<int64_t>(count, end_ - position_));
    position_ += count;
    return count;
  }

 private:
  const OpenFile& file_;
  int64_t position_;
  const int64_t end_;
};

bool IsSameVersion(const struct stat& a, const struct stat& b) {
  return a.st_ino == b.st_ino && a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

absl::Status Unreadable(const std::filesystem::path& path, const absl::Status& cause) {
  return Error(absl::StatusCode::kAborted, "cannot read {:?}: {}", path.string(), MessageOf(cause));
}

absl::Status Changed(const std::filesystem::path& path) {
  return Error(absl::StatusCode::kAborted, "{:?} changed while it was being read", path.string());
}

}  // namespace

absl::StatusOr<std::shared_ptr<OpenFile>> OpenFile::Open(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return LastSystemError();
  return std::make_shared<OpenFile>(path, descriptor);
}

OpenFile::OpenFile(std::filesystem::path path, int descriptor)
    : path_(std::move(path)), descriptor_(descriptor) {
  fstat(descriptor_, &opened_);
}

void OpenFile::Close() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

std::string OpenFile::Identity() const {
  return fmt::format("{:?} (inode {}, {} bytes, changed at {}.{:09})", path_.string(),
                     opened_.st_ino, opened_.st_size, opened_.st_ctim.tv_sec,
                     opened_.st_ctim.tv_nsec);
}

absl::Status OpenFile::Read(int64_t offset, absl::Span<std::byte> to) const {
  if (descriptor_ < 0) {
    const absl::StatusOr<std::shared_ptr<OpenFile>> again = Open(path_);
    if (!again.ok()) return Unreadable(path_, again.status());
    return IsSameVersion((*again)->opened_, opened_) ? (*again)->Read(offset, to) : Changed(path_);
  }
  while (!to.empty()) {
    const ssize_t count = pread(descriptor_, to.data(), to.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Unreadable(path_, LastSystemError());
    if (count == 0) return Changed(path_);
    offset += count;
    to.remove_prefix(count);
  }
  struct stat now = {};
  fstat(descriptor_, &now);
  return IsSameVersion(now, opened_) ? absl::OkStatus() : Changed(path_);
}

std::unique_ptr<io::ZeroCopyInputStream> OpenFile::Stream(int64_t begin, int64_t end) const {
  auto stream = std::make_unique<io::CopyingInputStreamAdaptor>(new RangeStream(*this, begin, end));
  stream->SetOwnsCopyingStream(true);
  return stream;
}

}  // namespace ragtime

#ifndef RAGTIME_ENGINE_ONNX_OPEN_FILE_H_
#define RAGTIME_ENGINE_ONNX_OPEN_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace google::protobuf::io {
class ZeroCopyInputStream;
}  // namespace google::protobuf::io

namespace ragtime {

// A model's file, or one of external data, which stays open while the model loads. It is read and
// never mapped, so nothing that happens to it on disk can crash the process.
class OpenFile {
 public:
  // The error says only what went wrong, not with which file.
  static absl::StatusOr<std::shared_ptr<OpenFile>> Open(const std::filesystem::path& path);

  OpenFile(std::filesystem::path path, int descriptor);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { Close(); }

  // Gives the descriptor back. Each read then opens the file anew, and fails if it was replaced.
  void Close();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  // Only a regular file can be read at an offset. A pipe cannot.
  bool is_regular() const { return S_ISREG(opened_.st_mode); }
  int64_t size() const { return opened_.st_size; }

  // Returns a text that another file, or this one after a change, does not have.
  std::string Identity() const;

  // Fails with ABORTED if the file cannot be read, or has been written to since it was opened.
  absl::Status Read(int64_t offset, absl::Span<std::byte> to) const;
  // Returns a stream of the bytes [begin, end). It ends early if a read fails.
  std::unique_ptr<google::protobuf::io::ZeroCopyInputStream> Stream(int64_t begin,
                                                                    int64_t end) const;

 private:
  const std::filesystem::path path_;
  int descriptor_;
  struct stat opened_ = {};
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_OPEN_FILE_H_

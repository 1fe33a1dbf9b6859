#include "tests/fuzz/scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_split.h"
#include "base/files.h"

namespace ragtime::fuzz {
namespace {

std::filesystem::path Folder() {
  const char* folder = std::getenv("RAGTIME_FUZZ_FOLDER");
  Expect(folder != nullptr, "RAGTIME_FUZZ_FOLDER is set, as scripts/fuzz does");
  return folder;
}

}  // namespace

std::filesystem::path ScratchFile(std::string_view content) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  Expect(ftruncate(file, 0) == 0 &&
             pwrite(file, content.data(), content.size(), 0) == std::ssize(content),
         "the scratch file can be written");
  return fmt::format("/proc/self/fd/{}", file);
}

std::filesystem::path ModelFolder() { return Folder() / "models"; }

const std::vector<std::string>& Words(const std::string& target) {
  static const auto& words = *new std::vector<std::string>(
      absl::StrSplit(ReadFile(Folder() / target / "words").value(), '\n'));
  return words;
}

void Expect(bool holds, std::string_view promise) {
  if (holds) return;
  fmt::print(stderr, "This does not hold: {}\n", promise);
  std::abort();
}

void ExpectReason(const absl::Status& status) {
  if (status.ok()) return;
  Expect(!status.message().empty() && !IsInternal(status) && !IsUnknown(status),
         "an error names its cause: " + status.ToString());
}

}  // namespace ragtime::fuzz

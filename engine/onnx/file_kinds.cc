#include "engine/onnx/file_kinds.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "absl/strings/ascii.h"
#include "base/files.h"

namespace ragtime {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExport =
    "export the model to ONNX, as with `optimum-cli export onnx` or torch.onnx.export";
constexpr std::string_view kUseSource = "serve the ONNX file that it was made from";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kDownload =
    "download the file itself, and check the address and the credentials; on Hugging Face the "
    "address has /resolve/ in place of /blob/";

// The bytes that each file of a format has at one offset.
struct Magic {
  size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr std::array kMagics = std::to_array<Magic>({
    {0, "GGUF", {"a GGUF file, for llama.cpp", kExport}},
    {4, "\0\0\0\0{\""sv, {"a safetensors file, which has weights but no graph", kExport}},
    {0,
     "PK\x03\x04",
     {"a zip archive, such as torch.save and Keras write",
      "export the model to ONNX or, if the archive holds an ONNX file, unpack it"}},
    {0, "\x80\x02\x8A\x0A\x6C\xFC\x9C\x46", {"a PyTorch pickle", kExport}},
    {0, "\x89HDF\r\n", {"an HDF5 file, such as Keras writes", "convert it with tf2onnx"}},
    {4, "TFL3", {"a TensorFlow Lite model", "convert it with tf2onnx"}},
    {4, "ORTM", {"in ONNX Runtime's own .ort format", kUseSource}},
    {0, "\x93NUMPY", {"a NumPy array", "use the file that the ONNX exporter wrote"}},
    {0, "\x1F\x8B\x08\x00"sv, {"compressed with gzip", kUnpack}},
    {0, "\x1F\x8B\x08\x08", {"compressed with gzip", kUnpack}},
    {257, "ustar", {"a tar archive", kUnpack}},
});

bool IsText(std::string_view head) {
  return std::ranges::all_of(head, [](unsigned char byte) {
    return absl::ascii_isprint(byte) || absl::ascii_isspace(byte) || byte > 0x7F;
  });
}

// A pickle starts with its protocol's number, and then a class, a dictionary or a frame.
bool IsPickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5 &&
         "c}\x95"sv.find(head[2]) != std::string_view::npos;
}

}  // namespace

std::optional<FileKind> FileKind::Of(const std::filesystem::path& path) {
  std::string head(512, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(head.data(), std::ssize(head));
  if (!file.is_open() || file.bad()) return std::nullopt;
  head.resize(file.gcount());

  if (head.empty()) return FileKind{"empty", "copy or download it again", kGuess};
  const std::string text = absl::AsciiStrToLower(Trimmed(head));
  if (text.starts_with("version https://git-lfs")) {
    return FileKind{"a Git LFS pointer, not the file itself",
                    "install Git LFS, and run `git lfs pull` in the clone", kPlaceholder};
  }
  if (text.starts_with("<!doctype html") || text.starts_with("<html") ||
      text.starts_with("<?xml ")) {
    return FileKind{"an HTML or XML page, such as a failed download leaves", kDownload,
                    kPlaceholder};
  }
  for (const Magic& magic : kMagics) {
    if (head.size() < magic.offset) continue;
    if (head.compare(magic.offset, magic.bytes.size(), magic.bytes) == 0) return magic.kind;
  }
  if (IsPickle(head)) return FileKind{"a Python pickle, such as PyTorch writes", kExport, kGuess};
  if (IsText(head)) {
    return FileKind{"text, such as a configuration or the error of a failed download",
                    "look at what it says, and fetch the right file", kGuess};
  }
  return std::nullopt;
}

}  // namespace ragtime

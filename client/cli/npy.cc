#include "client/cli/npy.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace ragtime::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Reorders an array that is in Fortran order, where the first axis varies fastest.
std::string ToRowMajor(const NpyArray& array) {
  const size_t width = array.type->bytes;
  std::string bytes(array.bytes.size(), '\0');
  for (size_t from = 0; from < bytes.size() / width; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t size : array.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&bytes[to * width], &array.bytes[from * width], width);
  }
  return bytes;
}

}  // namespace

bool IsNpy(const std::string& file) { return file.starts_with(kMagic); }

absl::StatusOr<NpyArray> ParseNpy(const std::string& file) {
  // A file starts with the magic string, two bytes of version, and the header's length. That length
  // takes two bytes in version 1, and four in later versions.
  if (!IsNpy(file) || file.size() < 12) return Invalid("it is not a .npy file");
  if (file[6] < 1 || file[6] > 3) {
    return Invalid("it has version {} of the .npy format, but only 1 to 3 are known", int{file[6]});
  }
  const size_t length_bytes = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  const std::string header = file.substr(8 + length_bytes, length);

  std::string order;
  std::string code;
  std::string sizes;
  if (header.size() < length || !RE2::PartialMatch(header, R"('shape':\s*\(([^)]*)\))", &sizes)) {
    return Invalid("its header is damaged");
  }
  RE2::PartialMatch(header, R"('descr':\s*'([<>|=])(\w+)')", &order, &code);
  NpyArray array = {.type = ElementType::FromNumpy(code),
                    .bytes = file.substr(8 + length_bytes + length)};
  if (code.starts_with('O')) {
    return Invalid(
        "it holds Python objects; save each sequence of a ragged list in a file of its own");
  }
  if (array.type == nullptr) {
    return Invalid("it holds {}, where booleans, integers or floats of up to 64 bits are needed",
                   code.starts_with('U') || code.starts_with('S') ? "text" : "another type");
  }
  auto expected = static_cast<int64_t>(array.type->bytes);
  for (const absl::string_view text : absl::StrSplit(sizes, ',', absl::SkipWhitespace())) {
    int64_t& size = array.shape.emplace_back();
    if (!absl::SimpleAtoi(text, &size) || size < 0 ||
        __builtin_mul_overflow(expected, size, &expected)) {
      return Invalid("its shape is damaged");
    }
  }
  if (expected != std::ssize(array.bytes)) {
    return Invalid("it has {} bytes of data, but its shape takes {}", array.bytes.size(), expected);
  }

  for (size_t i = 0; order == ">" && i < array.bytes.size(); i += array.type->bytes) {
    std::reverse(&array.bytes[i], &array.bytes[i] + array.type->bytes);
  }
  if (RE2::PartialMatch(header, R"('fortran_order':\s*True)")) array.bytes = ToRowMajor(array);
  return array;
}

std::string NpyHeader(const ElementType& type, absl::Span<const int64_t> shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kFramingBytes = 11;
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},)}}",
                                 type.numpy, absl::StrJoin(shape, ", "));
  text.append(kAlignment - (text.size() + kFramingBytes) % kAlignment, ' ').push_back('\n');
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace ragtime::cli

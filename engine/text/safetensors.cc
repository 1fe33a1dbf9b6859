// A file is the size of its header in eight little-endian bytes, the header in JSON, and the data.

#include "engine/text/safetensors.h"

#include <cstring>

#include "base/status.h"
#include "engine/json/reader.h"
#include "engine/tensor/half.h"

namespace ragtime::text {

absl::StatusOr<std::vector<float>> ReadSafetensor(std::string_view file, std::string_view name,
                                                  Ints shape) {
  uint64_t header_size = UINT64_MAX;
  if (file.size() >= sizeof header_size) {
    std::memcpy(&header_size, file.data(), sizeof header_size);
    file.remove_prefix(sizeof header_size);
  }
  if (header_size > file.size()) return Invalid("it is not a whole safetensors file");
  RAGTIME_ASSIGN_OR_RETURN(const JsonDocument header,
                           JsonDocument::Parse(file.substr(0, header_size)));
  const std::string_view data = file.substr(header_size);

  const JsonValue entry = header.root()[name];
  const std::string& type = entry["dtype"].String();
  if (type != "F32" && type != "F16" && type != "BF16") entry["dtype"].Expected("F32, F16 or BF16");
  Shape found;
  for (const JsonValue size : entry["shape"]) found.push_back(size.Int(0));
  if (found != shape) entry["shape"].Fail(fmt::format("must be {}", ToString(shape)));
  const int64_t begin = entry["data_offsets"].At(0).Int(0, std::ssize(data));
  const int64_t end = entry["data_offsets"].At(1).Int(begin, std::ssize(data));
  RAGTIME_RETURN_IF_ERROR(header.status());
  RAGTIME_RETURN_IF_ERROR(CheckShape(found));
  const int64_t element_bytes = type == "F32" ? 4 : 2;
  if (end - begin != CountElements(found) * element_bytes) {
    return Invalid("{} has {} bytes, which do not fit its shape", Quoted(name), end - begin);
  }

  std::vector<float> values(CountElements(found));
  const char* bytes = data.data() + begin;
  for (float& value : values) {
    if (element_bytes == sizeof value) {
      std::memcpy(&value, bytes, sizeof value);
    } else {
      uint16_t bits = 0;
      std::memcpy(&bits, bytes, sizeof bits);
      value =
          static_cast<float>(HalfValue(type == "F16" ? DType::kFloat16 : DType::kBfloat16, bits));
    }
    bytes += element_bytes;
  }
  return values;
}

}  // namespace ragtime::text

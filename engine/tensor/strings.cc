#include "engine/tensor/strings.h"

#include <cstring>

#include "base/status.h"

namespace ragtime {
namespace {

constexpr int64_t kLengthBytes = sizeof(uint32_t);

std::string_view ReadRecord(const char* record) {
  uint32_t length = 0;
  std::memcpy(&length, record, kLengthBytes);
  return {record + kLengthBytes, length};
}

}  // namespace

std::string_view StringAt(const Tensor& strings, int64_t index) {
  const char* record = strings.data<const char*>()[index];
  return record != nullptr ? ReadRecord(record) : "";
}

int64_t TextBytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return 0;
  int64_t bytes = 0;
  for (int64_t i = 0, count = tensor.size(); i < count; ++i)
    bytes += std::ssize(StringAt(tensor, i));
  return bytes;
}

absl::StatusOr<Tensor> MakeStrings(Shape shape, StringSource source, Allocator& memory,
                                   const std::shared_ptr<MemoryBudget>& budget) {
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t count = CountElements(shape);
  int64_t bytes = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (const int64_t length = std::ssize(source(i)); length > 0) bytes += kLengthBytes + length;
    if (bytes > kMaxElements)
      return Exhausted("a tensor's strings would take more than {} bytes", kMaxElements);
  }
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor words, Tensor::Allocate(DType::kUint64, {count + (bytes + 7) / 8}, memory, budget));
  const char** elements = words.mutable_data<const char*>();
  char* record = words.mutable_data<char>() + count * sizeof(const char*);
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view text = source(i);
    elements[i] = text.empty() ? nullptr : record;
    if (text.empty()) continue;
    const auto length = static_cast<uint32_t>(text.size());
    std::memcpy(record, &length, kLengthBytes);
    record = std::copy(text.begin(), text.end(), record + kLengthBytes);
  }
  return Tensor(DType::kString, std::move(shape), words.buffer());
}

absl::StatusOr<Tensor> WithOwnStrings(const Tensor& tensor, Allocator& memory,
                                      const std::shared_ptr<MemoryBudget>& budget) {
  if (tensor.dtype() != DType::kString) return tensor;
  return MakeStrings(
      tensor.shape(), [&](int64_t i) { return StringAt(tensor, i); }, memory, budget);
}

absl::StatusOr<Tensor> ParseRecords(std::optional<Shape> shape, std::string_view bytes) {
  int64_t count = 0;
  for (std::string_view rest = bytes; !rest.empty(); ++count) {
    if (rest.size() < kLengthBytes || ReadRecord(rest.data()).size() > rest.size() - kLengthBytes) {
      return Invalid(
          "string {} is cut short. Each must have a length of 4 bytes, and then that many bytes",
          count);
    }
    rest.remove_prefix(kLengthBytes + ReadRecord(rest.data()).size());
  }
  if (!shape) shape = Shape{count};
  if (!CheckShape(*shape).ok() || CountElements(*shape) != count)
    return Invalid("got {} strings, which do not fill the shape {}", count, ToString(*shape));
  const char* next = nullptr;
  const auto in_order = [&](int64_t i) {
    const std::string_view text = ReadRecord(i == 0 ? bytes.data() : next);
    next = text.data() + text.size();
    return text;
  };
  Arena heap;
  return MakeStrings(*std::move(shape), in_order, heap);
}

void AppendRecord(std::string_view text, std::string& to) {
  const auto length = static_cast<uint32_t>(text.size());
  to.append(reinterpret_cast<const char*>(&length), kLengthBytes).append(text);
}

}  // namespace ragtime

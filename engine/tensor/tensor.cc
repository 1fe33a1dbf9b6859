#include "engine/tensor/tensor.h"

#include <cstring>

#include "base/status.h"
#include "engine/tensor/half.h"
#include "engine/tensor/small_types.h"
#include "engine/tensor/strings.h"

namespace ragtime {

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape, Allocator& memory,
                                        const std::shared_ptr<MemoryBudget>& budget) {
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  const int64_t bytes = CountElements(shape) * ElementBytes(dtype);
  RAGTIME_ASSIGN_OR_RETURN(Charge charge, Charge::Make(budget, bytes));
  RAGTIME_ASSIGN_OR_RETURN(std::shared_ptr<Buffer> buffer, memory.Allocate(bytes));
  std::vector<Charge> charges;
  charges.push_back(std::move(charge));
  buffer->Hold(std::move(charges));
  return Tensor(dtype, std::move(shape), std::move(buffer));
}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, Shape shape, std::string bytes) {
  if (dtype == DType::kString) return ParseRecords(std::move(shape), bytes);
  // No message can carry that many elements, so the shape is wrong rather than too large.
  if (const absl::Status status = CheckShape(shape); !status.ok()) {
    return absl::InvalidArgumentError(status.message());
  }
  const int64_t expected = CountElements(shape) * ElementBytes(dtype);
  if (std::ssize(bytes) != expected) {
    return Invalid("got {} bytes, but {} of shape {} takes {}", bytes.size(), DTypeName(dtype),
                   ToString(shape), expected);
  }
  if (dtype == DType::kBool) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  return Tensor(dtype, std::move(shape), Buffer::Adopt(std::move(bytes)));
}

Tensor Tensor::Row(int64_t index) const {
  Tensor row = *this;
  row.shape_[0] = 1;
  row.offset_ += index * row.byte_size();
  return row;
}

int64_t Tensor::IntAt(int64_t i) const {
  if (!kComputable.Has(dtype_)) return Convert<int64_t>(DoubleAt(i));
  return Dispatch<kComputable>(dtype_,
                               [&]<typename T>(T) { return Convert<int64_t>(data<T>()[i]); });
}

double Tensor::DoubleAt(int64_t i) const {
  if (dtype_ == DType::kString) return 0;
  if (kSmallTypes.Has(dtype_)) return SmallValue(dtype_, data<uint8_t>()[i]);
  if (kHalves.Has(dtype_)) return HalfValue(dtype_, data<uint16_t>()[i]);
  return Dispatch<kComputable>(dtype_,
                               [&]<typename T>(T) { return Convert<double>(data<T>()[i]); });
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == DType::kString) {
    for (int64_t i = 0, count = a.size(); i < count; ++i) {
      if (StringAt(a, i) != StringAt(b, i)) return false;
    }
    return true;
  }
  return a.byte_size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

}  // namespace ragtime

#include "engine/onnx/tensors.h"

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/onnx/external_data.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {
namespace {

// ONNX stores each element of a narrow type in the low bytes of a wider field.
template <typename Field>
std::string LowBytes(const Field& field, int64_t element_bytes) {
  std::string bytes;
  bytes.reserve(field.size() * element_bytes);
  for (const auto& value : field) {
    bytes.append(reinterpret_cast<const char*>(&value), element_bytes);
  }
  return bytes;
}

std::string TypedBytes(const onnx::TensorProto& proto, DType dtype) {
  const int64_t width = ElementBytes(dtype);
  switch (dtype) {
    case DType::kFloat32:
      return LowBytes(proto.float_data(), width);
    case DType::kFloat64:
      return LowBytes(proto.double_data(), width);
    case DType::kInt64:
      return LowBytes(proto.int64_data(), width);
    case DType::kUint32:
    case DType::kUint64:
      return LowBytes(proto.uint64_data(), width);
    default:
      return LowBytes(proto.int32_data(), width);
  }
}

absl::StatusOr<std::string> ExternalBytes(const onnx::TensorProto& proto, int64_t length,
                                          const std::filesystem::path& model) {
  std::string location;
  int64_t offset = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return Invalid("external data's {} is {:?}, not a count of bytes", entry.key(),
                     entry.value());
    }
  }
  return ReadExternalData(model, location, offset, length);
}

}  // namespace

absl::StatusOr<DType> ImportDType(int onnx_number) {
  if (const std::optional<DType> dtype = DTypeNumbered(onnx_number)) return *dtype;
  if (!onnx::TensorProto::DataType_IsValid(onnx_number)) {
    return Unsupported("ONNX's element type {} is not supported", onnx_number);
  }
  return Unsupported("element type {} is not supported",
                     onnx::TensorProto::DataType_Name(onnx_number));
}

absl::StatusOr<Tensor> ImportTensor(onnx::TensorProto& proto, const std::filesystem::path& model) {
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, ImportDType(proto.data_type()));
  Shape shape(proto.dims().begin(), proto.dims().end());
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  std::string bytes;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    RAGTIME_ASSIGN_OR_RETURN(
        bytes, ExternalBytes(proto, CountElements(shape) * ElementBytes(dtype), model));
  } else {
    bytes = proto.has_raw_data() ? std::move(*proto.mutable_raw_data()) : TypedBytes(proto, dtype);
  }
  return Tensor::FromBytes(dtype, std::move(shape), std::move(bytes));
}

}  // namespace ragtime

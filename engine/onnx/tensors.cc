#include "engine/onnx/tensors.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <cstring>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/tensor/small_types.h"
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

absl::Status CheckLength(int64_t length, DType dtype, const Shape& shape) {
  const int64_t expected = CountElements(shape) * ElementBytes(dtype);
  if (length == expected) return absl::OkStatus();
  return Invalid("got {} bytes, but {} of shape {} takes {}", length, DTypeName(dtype),
                 ToString(shape), expected);
}

// Makes each element of a BOOL tensor 0 or 1.
Tensor Normalized(Tensor tensor) {
  if (tensor.dtype() != DType::kBool) return tensor;
  for (uint8_t& byte : absl::MakeSpan(tensor.mutable_data<uint8_t>(), tensor.size()))
    byte = static_cast<uint8_t>(byte != 0);
  return tensor;
}

}  // namespace

std::string NameOfOnnxType(int onnx_number) {
  if (const std::optional<DType> dtype = DTypeNumbered(onnx_number, kCopyable))
    return std::string(DTypeName(*dtype));
  if (onnx::TensorProto::DataType_IsValid(onnx_number))
    return onnx::TensorProto::DataType_Name(onnx_number);
  return fmt::format("ONNX's element type {}", onnx_number);
}

absl::StatusOr<DType> ImportDType(int onnx_number) {
  if (const std::optional<DType> dtype = DTypeNumbered(onnx_number, kCopyable)) return *dtype;
  return Unsupported("{}{} is not supported",
                     onnx::TensorProto::DataType_IsValid(onnx_number) ? "element type " : "",
                     NameOfOnnxType(onnx_number));
}

absl::StatusOr<Tensor> TensorImporter::Import(onnx::TensorProto& proto) {
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, ImportDType(proto.data_type()));
  Shape shape(proto.dims().begin(), proto.dims().end());
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  if (dtype == DType::kString) {
    if (proto.string_data_size() != CountElements(shape))
      return Invalid("got {} strings, but shape {} takes {}", proto.string_data_size(),
                     ToString(shape), CountElements(shape));
    return Strings(std::move(shape), [&](int64_t i) -> std::string_view {
      return proto.string_data(static_cast<int>(i));
    });
  }
  if (kSmallTypes.Has(dtype) && BitsOf(dtype) < 8)
    return FromPacked(proto, dtype, std::move(shape));
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return FromExternalData(proto, dtype, std::move(shape));
  if (proto.has_raw_data() || !proto.has_file_offset())
    return FromMessage(proto, dtype, std::move(shape));

  // The parser's ranges are right, but a file could set this field too.
  const int64_t offset = proto.file_offset();
  const int64_t length = proto.file_length();
  if (offset < 0 || length < 0 || length > model_->size() - offset)
    return Invalid("its elements lie outside the file");
  if (proto.file_has_varints()) return FromVarints(offset, length, dtype, std::move(shape));
  return FromBytes(model_, offset, length, dtype, std::move(shape));
}

absl::StatusOr<Tensor> TensorImporter::ImportWithData(onnx::TensorProto& proto) {
  RAGTIME_ASSIGN_OR_RETURN(const Tensor tensor, Import(proto));
  return ReadWhole(tensor, budget_);
}

absl::StatusOr<Tensor> TensorImporter::Strings(Shape shape, StringSource source) const {
  Arena heap;
  return MakeStrings(std::move(shape), source, heap, budget_);
}

// The elements' bits lie end to end, from the lowest on. Only in int32_data does a 6-bit float take
// an entry of its own.
absl::StatusOr<Tensor> TensorImporter::FromPacked(onnx::TensorProto& proto, DType dtype,
                                                  Shape shape) {
  const bool has_entries = proto.int32_data_size() > 0 || proto.file_has_varints();
  const int bits = BitsOf(dtype), stride = bits == 6 && has_entries ? 8 : bits;
  proto.set_data_type(onnx::TensorProto::UINT8);
  proto.clear_dims();
  proto.add_dims((CountElements(shape) * stride + 7) / 8);
  proto.add_dims(1);
  RAGTIME_ASSIGN_OR_RETURN(const Tensor packed, Import(proto));
  const auto unpack = [=](int64_t first, absl::Span<std::byte> to) -> absl::Status {
    const int64_t start = first * stride / 8, end = ((first + std::ssize(to)) * stride + 7) / 8;
    RAGTIME_ASSIGN_OR_RETURN(const Tensor bytes, ReadRows(packed, start, end - start, nullptr));
    int64_t bit = first * stride % 8;
    for (std::byte& element : to) {
      const uint8_t* at = bytes.data<uint8_t>() + bit / 8;
      const unsigned pair = at[0] | (bit % 8 + bits > 8 ? at[1] << 8 : 0);
      element = std::byte{SmallFromBits(dtype, pair >> bit % 8 & ((1U << bits) - 1))};
      bit += stride;
    }
    return absl::OkStatus();
  };
  const Tensor deferred = DeferRead(
      dtype, std::move(shape),
      fmt::format("{} in each {} bits of {}", DTypeName(dtype), stride, IdentityOf(packed)),
      unpack);
  return IsWorthDeferring(dtype, deferred.shape()) ? deferred : ReadWhole(deferred, budget_);
}

absl::Status TensorImporter::ChargeFor(const Tensor& tensor) const {
  std::vector<Charge> charges;
  RAGTIME_RETURN_IF_ERROR(charges.emplace_back(budget_).Resize(tensor.byte_size()));
  tensor.buffer()->Hold(std::move(charges));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TensorImporter::FromMessage(onnx::TensorProto& proto, DType dtype,
                                                   Shape shape) const {
  std::string bytes =
      proto.has_raw_data() ? std::move(*proto.mutable_raw_data()) : TypedBytes(proto, dtype);
  RAGTIME_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::FromBytes(dtype, std::move(shape), std::move(bytes)));
  RAGTIME_RETURN_IF_ERROR(ChargeFor(tensor));
  return tensor;
}

absl::StatusOr<Tensor> TensorImporter::FromExternalData(const onnx::TensorProto& proto, DType dtype,
                                                        Shape shape) {
  std::string location;
  int64_t offset = 0;
  int64_t length = CountElements(shape) * ElementBytes(dtype);
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return Invalid("external data's {} is {:?}, not a count of bytes", entry.key(),
                     entry.value());
    }
  }
  RAGTIME_ASSIGN_OR_RETURN(std::shared_ptr<const OpenFile> file,
                           Within(fmt::format("external data {:?}", location),
                                  external_.Open(location, offset, length)));
  return FromBytes(std::move(file), offset, length, dtype, std::move(shape));
}

absl::StatusOr<Tensor> TensorImporter::FromBytes(std::shared_ptr<const OpenFile> file,
                                                 int64_t offset, int64_t length, DType dtype,
                                                 Shape shape) {
  RAGTIME_RETURN_IF_ERROR(CheckLength(length, dtype, shape));
  std::string name = fmt::format("{} from byte {}", file->Identity(), offset);
  const Tensor deferred =
      DeferRead(dtype, std::move(shape), std::move(name),
                [file = std::move(file), offset](int64_t at, absl::Span<std::byte> to) {
                  return file->Read(offset + at, to);
                });
  if (IsWorthDeferring(dtype, deferred.shape())) return copies_.Original(deferred);
  RAGTIME_ASSIGN_OR_RETURN(Tensor tensor, ReadWhole(deferred, budget_));
  return Normalized(std::move(tensor));
}

// Varints differ in length, so they cannot be read a block at a time later on.
absl::StatusOr<Tensor> TensorImporter::FromVarints(int64_t offset, int64_t length, DType dtype,
                                                   Shape shape) const {
  const int64_t width = ElementBytes(dtype);
  const int64_t room = std::min(CountElements(shape), length);
  RAGTIME_ASSIGN_OR_RETURN(const auto buffer, Buffer::Allocate(room * width, budget_));
  const auto stream = model_->Stream(offset, offset + length);
  google::protobuf::io::CodedInputStream input(stream.get());
  int64_t count = 0;
  for (uint64_t value = 0; input.CurrentPosition() < length; ++count) {
    if (!input.ReadVarint64(&value)) return Invalid("its elements are damaged");
    if (count < room) std::memcpy(buffer->data() + count * width, &value, width);
  }
  RAGTIME_RETURN_IF_ERROR(CheckLength(count * width, dtype, shape));
  return Normalized({dtype, std::move(shape), buffer});
}

}  // namespace ragtime

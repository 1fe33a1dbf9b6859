// Protobuf parses every byte that is not a weight. This code only finds where the large fields of a
// message begin and end, and hands protobuf the ranges between them. That gives the same message,
// since parsing a concatenation is the same as merging its parts.

#include "engine/onnx/parse.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/wire_format_lite.h>

#include <limits>
#include <vector>

#include "base/status.h"
#include "ragtime/onnx/model.pb.h"

namespace ragtime {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::internal::WireFormatLite;
using onnx::TensorProto;

constexpr int kLeastLargeBytes = 1024;
constexpr int kMostDepth = 100;  // This is protobuf's own limit.

absl::Status Damaged() { return absl::DataLossError("it is damaged"); }

// A length-delimited field. The three positions are offsets in the file.
struct Field {
  int number;
  int64_t tag;
  int64_t begin;
  int64_t end;
};

// Returns the field in which a tensor of this type has its elements, unless they are raw data.
int TypedField(int data_type) {
  switch (data_type) {
    case TensorProto::FLOAT:
      return TensorProto::kFloatDataFieldNumber;
    case TensorProto::DOUBLE:
      return TensorProto::kDoubleDataFieldNumber;
    case TensorProto::INT64:
      return TensorProto::kInt64DataFieldNumber;
    case TensorProto::UINT32:
    case TensorProto::UINT64:
      return TensorProto::kUint64DataFieldNumber;
    default:
      return TensorProto::kInt32DataFieldNumber;
  }
}

bool HasElements(const TensorProto& tensor) {
  return tensor.has_raw_data() || !tensor.float_data().empty() || !tensor.double_data().empty() ||
         !tensor.int32_data().empty() || !tensor.int64_data().empty() ||
         !tensor.uint64_data().empty();
}

class Parser {
 public:
  Parser(const OpenFile& file, ParsedModel& model) : file_(file), model_(model) {}

  // Merges the bytes [begin, end) into a message.
  absl::Status Parse(int64_t begin, int64_t end, int depth, Message& message) {
    if (depth > kMostDepth) return Damaged();
    const std::vector<Field> fields = FindLargeFields(begin, end);
    if (auto* tensor = dynamic_cast<TensorProto*>(&message); tensor && fields.size() == 1) {
      RAGTIME_ASSIGN_OR_RETURN(const bool done, ParseAround(fields[0], begin, end, depth, *tensor));
      if (done) return absl::OkStatus();
    }
    for (const Field& field : fields) {
      RAGTIME_RETURN_IF_ERROR(ChargeAndMerge(begin, field.tag, depth, message));
      RAGTIME_RETURN_IF_ERROR(ParseLargeField(field, depth, message));
      begin = field.end;
    }
    return ChargeAndMerge(begin, end, depth, message);
  }

 private:
  // It stops at the first damage, which protobuf then finds too.
  std::vector<Field> FindLargeFields(int64_t begin, int64_t end) const {
    const auto stream = file_.Stream(begin, end);
    io::CodedInputStream input(stream.get());
    const auto position = [&] { return begin + input.CurrentPosition(); };
    std::vector<Field> fields;
    while (true) {
      const int64_t start = position();
      const uint32_t tag = input.ReadTag();
      const int number = WireFormatLite::GetTagFieldNumber(tag);
      if (number == 0) break;
      if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
        if (!WireFormatLite::SkipField(&input, tag)) break;
        continue;
      }
      int length = 0;
      if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) break;
      if (length >= kLeastLargeBytes)
        fields.push_back({number, start, position() - length, position()});
    }
    return fields;
  }

  absl::Status ParseLargeField(const Field& field, int depth, Message& message) {
    const FieldDescriptor* known = message.GetDescriptor()->FindFieldByNumber(field.number);
    if (known != nullptr && known->type() == FieldDescriptor::TYPE_MESSAGE) {
      const auto* reflection = message.GetReflection();
      Message* inner = known->is_repeated() ? reflection->AddMessage(&message, known)
                                            : reflection->MutableMessage(&message, known);
      return Parse(field.begin, field.end, depth + 1, *inner);
    }
    if (known != nullptr && known->is_packable())
      return ChargeAndMerge(field.tag, field.end, depth, message);
    RAGTIME_RETURN_IF_ERROR(model_.ChargeForBytes(field.end - field.tag));
    return Merge(field.tag, field.end, depth, message);
  }

  // If the field has all the tensor's elements, this parses the rest of it and returns true.
  absl::StatusOr<bool> ParseAround(const Field& field, int64_t begin, int64_t end, int depth,
                                   TensorProto& tensor) {
    TensorProto rest = tensor;
    RAGTIME_RETURN_IF_ERROR(ChargeAndMerge(begin, field.tag, depth, rest));
    RAGTIME_RETURN_IF_ERROR(ChargeAndMerge(field.end, end, depth, rest));
    const bool is_raw = field.number == TensorProto::kRawDataFieldNumber;
    if (HasElements(rest) || (!is_raw && field.number != TypedField(rest.data_type())))
      return false;
    rest.set_file_offset(field.begin);
    rest.set_file_length(field.end - field.begin);
    // Packed floats and doubles have the bytes of raw data.
    rest.set_file_has_varints(!is_raw && field.number != TensorProto::kFloatDataFieldNumber &&
                              field.number != TensorProto::kDoubleDataFieldNumber);
    tensor = std::move(rest);
    return true;
  }

  absl::Status ChargeAndMerge(int64_t begin, int64_t end, int depth, Message& message) {
    if (begin == end) return absl::OkStatus();
    RAGTIME_RETURN_IF_ERROR(model_.ChargeForMessages(end - begin));
    return Merge(begin, end, depth, message);
  }

  absl::Status Merge(int64_t begin, int64_t end, int depth, Message& message) const {
    const auto stream = file_.Stream(begin, end);
    io::CodedInputStream input(stream.get());
    input.SetRecursionLimit(kMostDepth - depth);
    const bool parsed = message.MergeFromCodedStream(&input) && input.ConsumedEntireMessage();
    return parsed && input.CurrentPosition() == end - begin ? absl::OkStatus() : Damaged();
  }

  const OpenFile& file_;
  ParsedModel& model_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ParsedModel>> ParsedModel::Parse(
    const OpenFile& file, std::shared_ptr<MemoryBudget> budget) {
  auto model = std::make_shared<ParsedModel>(std::move(budget));
  if (file.is_regular()) {
    if (file.size() > std::numeric_limits<int>::max()) return Damaged();
    RAGTIME_RETURN_IF_ERROR(Parser(file, *model).Parse(0, file.size(), 0, model->proto()));
    return model;
  }
  // A pipe is read whole, and its size is known only afterwards.
  io::FileInputStream stream(file.descriptor());
  if (!model->proto().ParseFromZeroCopyStream(&stream)) return Damaged();
  RAGTIME_RETURN_IF_ERROR(model->ChargeForBytes(stream.ByteCount()));
  return model;
}

ParsedModel::ParsedModel(std::shared_ptr<MemoryBudget> budget)
    : charge_(std::move(budget)), proto_(std::make_unique<onnx::ModelProto>()) {}

ParsedModel::~ParsedModel() = default;

absl::Status ParsedModel::ChargeForMessages(int64_t bytes) {
  // A node of 100 bytes takes about 700 as a message, and as many again in the graph.
  constexpr int64_t kGrowth = 16;
  return ChargeForBytes(kGrowth * bytes);
}

absl::Status ParsedModel::ChargeForBytes(int64_t bytes) {
  RAGTIME_RETURN_IF_ERROR(charge_.Resize(charged_ + bytes));
  charged_ += bytes;
  return absl::OkStatus();
}

}  // namespace ragtime

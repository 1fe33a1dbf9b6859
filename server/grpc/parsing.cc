#include "server/grpc/parsing.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "base/status.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

constexpr int64_t kBytesPerField = 128;  // For an object with its pointer, or a node of a map.

// Subtracts from `memory` about as much as parsing would allocate. Returns false as soon as
// `memory` is negative or the bytes are malformed. No message of ours contains itself, so the
// recursion is shallow.
bool ChargeFields(pb::io::CodedInputStream& in, const pb::Descriptor& type, int64_t& memory) {
  while (const uint32_t tag = in.ReadTag()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const Wire::WireType kind = Wire::GetTagWireType(tag);
    int length = 0;
    memory -= kBytesPerField;
    if (memory < 0 || kind == Wire::WIRETYPE_START_GROUP) return false;
    if (kind != Wire::WIRETYPE_LENGTH_DELIMITED) {
      if (!Wire::SkipField(&in, tag)) return false;
    } else if (!in.ReadVarintSizeAsInt(&length)) {
      return false;
    } else if (field != nullptr && field->message_type() != nullptr) {
      const auto outer = in.PushLimit(length);
      if (!ChargeFields(in, *field->message_type(), memory)) return false;
      in.PopLimit(outer);
    } else {
      const bool varints = field != nullptr && pb::internal::WireFormat::WireTypeForFieldType(
                                                   field->type()) == Wire::WIRETYPE_VARINT;
      memory -= int64_t{length} * (varints ? 8 : 1);  // A varint of 1 byte may take 8 in memory.
      if (memory < 0 || !in.Skip(length)) return false;
    }
  }
  return true;
}

}  // namespace

absl::Status Parse(grpc::ByteBuffer& bytes, int64_t max_memory, pb::Message& message) {
  int64_t memory = max_memory;
  const auto fits = [&] {
    // A field takes at least two bytes on the wire, so a small message cannot exceed the limit.
    if (static_cast<int64_t>(bytes.Length()) * kBytesPerField / 2 <= max_memory) return true;
    grpc::ProtoBufferReader reader(&bytes);
    pb::io::CodedInputStream in(&reader);
    return ChargeFields(in, *message.GetDescriptor(), memory);
  };
  const auto parses = [&] {
    grpc::ProtoBufferReader reader(&bytes);
    return message.ParseFromZeroCopyStream(&reader);
  };
  const bool parsed = fits() && parses();
  bytes.Clear();
  if (parsed) return absl::OkStatus();
  if (memory >= 0) return Invalid("the message is not a valid {}", message.GetTypeName());
  return Exhausted("decoding the message would take more than a request's {} bytes of memory",
                   max_memory);
}

}  // namespace ragtime

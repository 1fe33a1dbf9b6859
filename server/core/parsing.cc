#include "server/core/parsing.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

constexpr int64_t kBytesPerObject = 128;  // For a string, a message or a node of a map.

// Hands the inflated bytes to `take` in pieces, until that returns false. Returns whether the data
// was whole, and had nothing after its end.
bool InflateInPieces(std::string_view compressed, absl::FunctionRef<bool(std::string_view)> take) {
  constexpr int kEitherFormat = 32;
  z_stream stream = {.next_in = reinterpret_cast<const Bytef*>(compressed.data()),
                     .avail_in = static_cast<uInt>(compressed.size())};
  int result = inflateInit2(&stream, MAX_WBITS + kEitherFormat);
  std::array<char, 32 << 10> piece;
  while (result == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    result = inflate(&stream, Z_NO_FLUSH);
    if (!take({piece.data(), piece.size() - stream.avail_out})) break;
  }
  inflateEnd(&stream);
  return result == Z_STREAM_END && stream.avail_in == 0;
}

// Returns the memory for the contents of a field that is not a message. A list of varints doubles
// as it grows, and a list of numbers is later copied into a tensor.
int64_t SizeOfContents(const pb::FieldDescriptor* field, std::string_view contents) {
  if (field == nullptr || !field->is_packable()) return std::ssize(contents);
  if (pb::internal::WireFormat::WireTypeForFieldType(field->type()) != Wire::WIRETYPE_VARINT) {
    return 2 * std::ssize(contents);
  }
  const auto ends_a_varint = [](char byte) { return (byte & 0x80) == 0; };
  return std::ranges::count_if(contents, ends_a_varint) * 16;
}

// Subtracts the fields' memory from `left`. Returns false as soon as that is negative or the bytes
// are malformed. No message of ours contains itself, so the recursion is shallow.
bool SubtractFields(std::string_view bytes, const pb::Descriptor& type, int64_t& left) {
  constexpr int64_t kBytesPerNumber = 32;
  pb::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                              static_cast<int>(bytes.size()));
  while (const uint32_t tag = in.ReadTag()) {
    const Wire::WireType kind = Wire::GetTagWireType(tag);
    if (left < 0 || kind == Wire::WIRETYPE_START_GROUP) return false;
    if (kind != Wire::WIRETYPE_LENGTH_DELIMITED) {
      left -= kBytesPerNumber;
      if (!Wire::SkipField(&in, tag)) return false;
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length) || !in.Skip(length)) return false;
    const std::string_view contents = bytes.substr(in.CurrentPosition() - length, length);
    const pb::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    left -= kBytesPerObject;
    if (field == nullptr || field->message_type() == nullptr) {
      left -= SizeOfContents(field, contents);
    } else if (!SubtractFields(contents, *field->message_type(), left)) {
      return false;
    }
  }
  return left >= 0;
}

// Does the same for a whole message.
bool SubtractMessage(const WireMessage& wire, const pb::Descriptor& type, int64_t& left) {
  absl::InlinedVector<const pb::Descriptor*, 4> open = {&type};
  size_t done = 0;
  for (const auto& [offset, field, contents] : wire.cuts()) {
    if (!SubtractFields(wire.fields().substr(done, offset - done), *open.back(), left))
      return false;
    done = offset;
    if (field == nullptr) {
      open.pop_back();
      continue;
    }
    left -= kBytesPerObject + std::ssize(contents);
    if (field->message_type() != nullptr) open.push_back(field->message_type());
  }
  return SubtractFields(wire.fields().substr(done), type, left);
}

// To parse a message's fields a few at a time gives the same as to parse them all at once.
bool MergeFields(std::string_view bytes, pb::Message& message) {
  if (bytes.empty()) return true;
#if GOOGLE_PROTOBUF_VERSION < 4022000  // Its MergeFromString needs a copy of the bytes.
  return message.ParseFrom<pb::MessageLite::kMerge>(pb::StringPiece(bytes.data(), bytes.size()));
#else
  return message.MergeFromString(bytes);
#endif
}

bool MergeMessage(WireMessage& wire, pb::Message& message) {
  absl::InlinedVector<pb::Message*, 4> open = {&message};
  size_t done = 0;
  for (auto& [offset, field, contents] : wire.cuts()) {
    pb::Message* const outer = open.back();
    if (!MergeFields(wire.fields().substr(done, offset - done), *outer)) return false;
    done = offset;
    const pb::Reflection& reflection = *outer->GetReflection();
    if (field == nullptr) {
      open.pop_back();
    } else if (field->message_type() != nullptr) {
      open.push_back(field->is_repeated() ? reflection.AddMessage(outer, field)
                                          : reflection.MutableMessage(outer, field));
    } else if (field->is_repeated()) {
      reflection.AddString(outer, field, std::move(contents));
    } else {
      reflection.SetString(outer, field, std::move(contents));
    }
  }
  return MergeFields(wire.fields().substr(done), message);
}

absl::Status Malformed(const pb::Descriptor& type) {
  return Invalid("the message is not a valid {}", type.full_name());
}

}  // namespace

absl::Status CheckMessageSize(int64_t bytes, int64_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Exhausted("Received message larger than max ({} vs. {})", bytes, limit);
}

absl::Status CheckParsedSize(int64_t bytes, int64_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Exhausted("decoding the message would take more than a request's {} bytes of memory",
                   limit);
}

absl::StatusOr<int64_t> InflatedSize(std::string_view compressed, int64_t limit) {
  int64_t size = 0;
  const bool is_whole = InflateInPieces(compressed, [&](std::string_view piece) {
    size += std::ssize(piece);
    return size <= limit;
  });
  if (size > limit) return Exhausted("Received message larger than max ({}) once inflated", limit);
  if (!is_whole) return Invalid("the message's compressed data is damaged");
  return size;
}

WireMessage Inflate(std::string_view compressed, int64_t inflated_size,
                    const pb::Descriptor* type) {
  WireMessage wire(inflated_size, type);
  InflateInPieces(compressed, [&](std::string_view piece) {
    wire.Append(piece);
    return true;
  });
  return wire;
}

absl::StatusOr<int64_t> ParsedSize(const WireMessage& wire, const pb::Descriptor& type,
                                   int64_t limit) {
  int64_t left = limit;
  if (!wire.is_malformed() && SubtractMessage(wire, type, left)) return limit - left;
  if (left >= 0) return Malformed(type);
  return CheckParsedSize(limit - left, limit);
}

absl::Status Parse(WireMessage wire, pb::Message& message) {
  if (!wire.is_malformed() && MergeMessage(wire, message)) return absl::OkStatus();
  return Malformed(*message.GetDescriptor());
}

}  // namespace ragtime

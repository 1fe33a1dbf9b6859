#include "server/core/wire_message.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <utility>

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using Wire = pb::internal::WireFormatLite;

// A message up to this size, or a field below the second, costs less to copy than to cut.
constexpr size_t kSmallMessageBytes = 64 << 10;
constexpr int64_t kLargeFieldBytes = 4 << 10;
constexpr size_t kLongestHeader = 20;  // It has two varints.

}  // namespace

WireMessage::WireMessage(int64_t size, const pb::Descriptor* type) : size_(size) {
  if (type != nullptr && size > kSmallMessageBytes) {
    open_.push_back({type, size});
  } else {
    contents_end_ = size;
  }
}

// Assigning an empty string would keep its memory, but moving from it does not.
void WireMessage::Clear() { std::exchange(*this, {}); }

void WireMessage::Append(std::string_view bytes) {
  while (!bytes.empty() && !is_malformed_) {
    const bool is_header = received_ >= contents_end_;
    const std::string_view part = bytes.substr(0, is_header ? 1 : contents_end_ - received_);
    bytes.remove_prefix(part.size());
    received_ += std::ssize(part);
    if (is_header) {
      header_ += part;
      ReadHeader();
    } else if (is_cutting_) {
      cuts_.back().contents += part;
    } else {
      AddToFields(part);
    }
    while (open_.size() > 1 && open_.back().end == received_) {
      open_.pop_back();
      cuts_.push_back({fields_.size(), nullptr});
    }
  }
  received_ += std::ssize(bytes);
}

void WireMessage::ReadHeader() {
  pb::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(header_.data()),
                              static_cast<int>(header_.size()));
  const int64_t room = open_.back().end - received_;
  uint32_t tag = 0;
  uint64_t number = 0;
  const bool has_tag = in.ReadVarint32(&tag);
  const Wire::WireType kind = Wire::GetTagWireType(tag);
  const bool has_length = kind == Wire::WIRETYPE_LENGTH_DELIMITED;
  if (!has_tag || ((has_length || kind == Wire::WIRETYPE_VARINT) && !in.ReadVarint64(&number))) {
    is_malformed_ = room == 0 || header_.size() == kLongestHeader;
    return;
  }

  // Any other kind is a group, which no message of ours has.
  uint64_t length = UINT64_MAX;
  if (has_length) length = number;
  if (kind == Wire::WIRETYPE_VARINT) length = 0;
  if (kind == Wire::WIRETYPE_FIXED32) length = 4;
  if (kind == Wire::WIRETYPE_FIXED64) length = 8;
  is_malformed_ = std::cmp_greater(length, room);
  if (is_malformed_) return;

  is_cutting_ = false;
  contents_end_ = received_ + static_cast<int64_t>(length);
  if (!CutIfLarge(Wire::GetTagFieldNumber(tag), contents_end_ - received_)) AddToFields(header_);
  header_.clear();
}

bool WireMessage::CutIfLarge(int number, int64_t length) {
  if (length < kLargeFieldBytes) return false;
  const pb::FieldDescriptor* field = open_.back().type->FindFieldByNumber(number);
  if (field == nullptr || field->is_map()) return false;
  if (field->type() == pb::FieldDescriptor::TYPE_BYTES) {
    cuts_.push_back({fields_.size(), field});
    cuts_.back().contents.reserve(length);
    is_cutting_ = true;
    return true;
  }
  if (field->type() != pb::FieldDescriptor::TYPE_MESSAGE) return false;
  cuts_.push_back({fields_.size(), field});
  open_.push_back({field->message_type(), contents_end_});
  contents_end_ = received_;  // Its own fields come next.
  return true;
}

// A long string that grew by doubling would hold up the network's thread while it was copied.
void WireMessage::AddToFields(std::string_view bytes) {
  const size_t size = fields_.size() + bytes.size();
  const bool is_long = open_.empty() || size > kSmallMessageBytes;
  if (is_long && size > fields_.capacity()) fields_.reserve(size + missing());
  fields_ += bytes;
}

}  // namespace ragtime

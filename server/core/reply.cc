#include "server/core/reply.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

namespace ragtime {

Reply::Reply(std::string bytes) : size_(std::ssize(bytes)), held_bytes_(size_) {
  parts_.push_back({size_, [bytes = std::move(bytes)](int64_t offset, absl::Span<char> to) {
                      bytes.copy(to.data(), to.size(), offset);
                    }});
}

Reply::Reply(int64_t size, int64_t held_bytes, Source source)
    : size_(size), held_bytes_(held_bytes) {
  parts_.push_back({size, std::move(source)});
}

void Reply::Append(Reply other) {
  std::ranges::move(other.owners_, std::back_inserter(owners_));
  std::ranges::move(other.parts_, std::back_inserter(parts_));
  size_ += other.size_;
  held_bytes_ += other.held_bytes_;
}

void Reply::Flatten() {
  std::string bytes(size_, '\0');
  Read(absl::MakeSpan(bytes));
  Reply flat(std::move(bytes));
  flat.owners_ = std::move(owners_);
  *this = std::move(flat);
}

void Reply::Read(absl::Span<char> to) {
  size_ -= std::ssize(to);
  while (!to.empty()) {
    const Part& part = parts_[next_part_];
    const int64_t count = std::min(std::ssize(to), part.size - offset_in_part_);
    if (count > 0) part.source(offset_in_part_, to.first(count));
    to.remove_prefix(count);
    offset_in_part_ += count;
    if (offset_in_part_ < part.size) continue;
    ++next_part_;
    offset_in_part_ = 0;
  }
}

Reply AsProtobufField(int number, Reply contents) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kLengthDelimited = 2;
  uint8_t header[16];
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, header);
  end = CodedOutputStream::WriteVarint64ToArray(contents.size(), end);
  Reply field(std::string(header, end));
  field.Append(std::move(contents));
  return field;
}

}  // namespace ragtime

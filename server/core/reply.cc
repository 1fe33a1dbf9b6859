#include "server/core/reply.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

namespace ragtime {

Reply::Reply(std::string bytes)
    : stored_(std::move(bytes)), size_(std::ssize(stored_)), held_bytes_(size_) {}

Reply::Reply(int64_t size, int64_t held_bytes, Source source)
    : size_(size), held_bytes_(held_bytes) {
  parts_.push_back({0, size, std::move(source)});
}

void Reply::Append(Reply other) {
  std::ranges::move(other.owners_, std::back_inserter(owners_));
  for (Part& part : other.parts_) part.place += std::ssize(stored_);
  if (parts_.empty()) {
    parts_ = std::move(other.parts_);
  } else {
    std::ranges::move(other.parts_, std::back_inserter(parts_));
  }
  stored_ += other.stored_;
  size_ += other.size_;
  held_bytes_ += other.held_bytes_;
}

void Reply::Flatten() {
  std::string bytes;
  bytes.reserve(size_);
  Read(size_, bytes);
  Reply flat(std::move(bytes));
  flat.owners_ = std::move(owners_);
  *this = std::move(flat);
}

void Reply::Read(int64_t count, std::string& to) {
  size_ -= count;
  while (count > 0) {
    const Part* part = next_part_ < parts_.size() ? &parts_[next_part_] : nullptr;
    const int64_t stored_end = part != nullptr ? part->place : std::ssize(stored_);
    const int64_t stored = std::min(count, stored_end - stored_read_);
    to.append(stored_, stored_read_, stored);
    stored_read_ += stored;
    count -= stored;
    if (part == nullptr || count == 0) return;

    const int64_t made = std::min(count, part->size - offset_in_part_);
    to.resize(to.size() + made);
    if (made > 0) part->source(offset_in_part_, absl::MakeSpan(to).last(made));
    offset_in_part_ += made;
    count -= made;
    if (offset_in_part_ < part->size) return;
    ++next_part_;
    offset_in_part_ = 0;
  }
}

Reply InPieces(int64_t count, int64_t held_bytes,
               std::function<void(int64_t index, std::string& to)> write) {
  constexpr size_t kMostStored = 256 << 10;
  std::string bytes;
  int64_t dropped = 0;
  for (int64_t index = 0; index < count; ++index) {
    write(index, bytes);
    if (bytes.size() <= kMostStored) continue;
    dropped += std::ssize(bytes);
    bytes.clear();
  }
  if (dropped == 0) return Reply(std::move(bytes));

  // A reply is read in order, so the offset is always where the last read ended.
  auto source = [write = std::move(write), piece = std::string(), used = size_t{0},
                 next = int64_t{0}](int64_t /*offset*/, absl::Span<char> to) mutable {
    while (!to.empty()) {
      if (used == piece.size()) {
        write(next++, piece.erase());
        used = 0;
      }
      const size_t copied = piece.copy(to.data(), to.size(), used);
      used += copied;
      to.remove_prefix(copied);
    }
  };
  return {dropped + std::ssize(bytes), held_bytes, std::move(source)};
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

#ifndef RAGTIME_SERVER_CORE_REPLY_H_
#define RAGTIME_SERVER_CORE_REPLY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"

namespace ragtime {

// The bytes of one message to a client. Parts of it may be made only as they are read. A tensor
// thus goes from the results to the socket without a copy in between, and its padding is never
// stored.
class Reply {
 public:
  // Fills `to` with a part's bytes, from `offset` on.
  using Source = std::function<void(int64_t offset, absl::Span<char> to)>;

  Reply() = default;
  explicit Reply(std::string bytes);
  // `held_bytes` is how much memory the source keeps alive.
  Reply(int64_t size, int64_t held_bytes, Source source);

  // Neither reply may have been read from.
  void Append(Reply other);
  // Makes all the bytes now, and lets go of the sources.
  void Flatten();
  // Keeps `owner` alive for as long as this reply.
  void Keep(std::shared_ptr<const void> owner) {
    if (owner != nullptr) owners_.push_back(std::move(owner));
  }

  int64_t size() const { return size_; }  // Of what has not been read.
  int64_t held_bytes() const { return held_bytes_; }

  // Moves the next `count` bytes, which must be no more than size(), to the end of `to`.
  void Read(int64_t count, std::string& to);

 private:
  // Bytes that are made as they are read.
  struct Part {
    int64_t place;  // It comes after this many of the stored bytes.
    int64_t size;
    Source source;
  };

  // These come first, and so are destroyed last.
  absl::InlinedVector<std::shared_ptr<const void>, 2> owners_;
  std::string stored_;
  std::vector<Part> parts_;
  int64_t size_ = 0;
  int64_t held_bytes_ = 0;
  int64_t stored_read_ = 0;
  size_t next_part_ = 0;
  int64_t offset_in_part_ = 0;
};

// Returns the pieces that `write` appends for each index below `count`. Few and small pieces are
// stored. Others are written once to count their bytes, and again as they are read, so `write` must
// own what it uses, which takes `held_bytes`.
Reply InPieces(int64_t count, int64_t held_bytes,
               std::function<void(int64_t index, std::string& to)> write);

// Returns `contents` as a field of a protobuf message, of type bytes or of a message's type. Fields
// may come in any order, so the result can be appended to a serialised message.
Reply AsProtobufField(int number, Reply contents);

// Where a call's replies go. It gets any number of Streams, at most one Write, and then one Finish,
// from any thread but one at a time. They must not block, or call back into the caller.
class ReplySink {
 public:
  virtual ~ReplySink() = default;

  // Sends a part of the answer ahead of the rest.
  virtual void Stream(Reply part) = 0;
  virtual void Write(Reply reply) = 0;
  virtual void Finish(const absl::Status& status) = 0;
  // A sink may keep what it got until this is called, so that several calls' replies leave
  // together. Any thread may call it, at any time.
  virtual void Flush() {}
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_REPLY_H_

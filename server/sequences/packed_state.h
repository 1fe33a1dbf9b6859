#ifndef RAGTIME_SERVER_SEQUENCES_PACKED_STATE_H_
#define RAGTIME_SERVER_SEQUENCES_PACKED_STATE_H_

#include <memory>
#include <vector>

#include "engine/streaming/state_spec.h"

namespace ragtime {

// A sequence's state between two chunks. One buffer holds each tensor's shape and then its
// elements, so an idle sequence takes little more than those. Copies share the buffer.
class PackedState {
 public:
  static int64_t BytesFor(State state);

  PackedState() = default;
  explicit PackedState(State state);

  bool present() const { return buffer_ != nullptr; }
  int64_t bytes() const { return bytes_; }

  // Returns views of the buffer. `spec` must be that of the model that gave the state.
  std::vector<Tensor> Unpack(const StateSpec& spec) const;

 private:
  std::shared_ptr<Buffer> buffer_;
  int64_t bytes_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SEQUENCES_PACKED_STATE_H_

#ifndef RAGTIME_SERVER_LIMITS_H_
#define RAGTIME_SERVER_LIMITS_H_

#include <cstdint>

#include "proto/limits.h"

namespace ragtime {

// A request that exceeds one of these limits gets RESOURCE_EXHAUSTED.
struct Limits {
  int64_t memory = int64_t{4} << 30;  // For the whole process.
  int64_t request_bytes = kMaxMessageBytes;
  int64_t reply_bytes = kMaxMessageBytes;
  int64_t sequences = 1 << 16;                // In one request.
  int64_t request_memory = int64_t{1} << 30;  // For its decoded message, and for its tensors.
  // These two count all requests, from when they arrive until their replies have left.
  int64_t queued_requests = 4096;
  int64_t queued_bytes = int64_t{1} << 30;
  int64_t state_bytes = int64_t{1} << 30;  // For all open sequences.
  int64_t prefix_cache_bytes = int64_t{1} << 30;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_LIMITS_H_

// Limits on which the server and its clients agree.

#ifndef RAGTIME_PROTO_LIMITS_H_
#define RAGTIME_PROTO_LIMITS_H_

namespace ragtime {

// The default, for a request and for a reply. gRPC's own, 4 MB, is too small for a batch of images.
inline constexpr int kMaxMessageBytes = 512 << 20;

}  // namespace ragtime

#endif  // RAGTIME_PROTO_LIMITS_H_

#ifndef RAGTIME_SERVER_NET_BYTE_STREAM_H_
#define RAGTIME_SERVER_NET_BYTE_STREAM_H_

#include <memory>

#include "absl/types/span.h"
#include "server/net/tls.h"

struct ssl_st;

namespace ragtime {

// Reads and writes a socket that does not block, through TLS if it has a context. It does not own
// the descriptor.
class ByteStream {
 public:
  // Why a transfer stopped short.
  enum class Stop { kDone, kAwaitReadable, kAwaitWritable, kClosed };
  struct Transfer {
    size_t bytes = 0;
    Stop stop = Stop::kDone;
  };

  // `protocol` is what the handshake agrees on, such as "h2". It must outlive the stream.
  ByteStream(int descriptor, const TlsContext& context, const char* protocol);

  // Reading does the handshake. Until that is over, nothing may be written.
  bool is_established() const;

  // `to` must have room for a record of TLS, which is 16 KiB.
  Transfer Read(absl::Span<char> to);
  // After kAwaitWritable, the next Write must start with the bytes that were not taken.
  Transfer Write(absl::Span<const char> bytes);
  // Tells the client that nothing more will come.
  void EndWriting();
  // Whether the client's system has acknowledged all that was written.
  bool IsDelivered() const;

 private:
  Stop WhyTlsStopped(int result) const;

  const int descriptor_;
  const std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_BYTE_STREAM_H_

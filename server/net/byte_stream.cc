#include "server/net/byte_stream.h"

#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

namespace ragtime {

ByteStream::ByteStream(int descriptor, const TlsContext& context, const char* protocol)
    : descriptor_(descriptor),
      tls_(context != nullptr ? SSL_new(context.get()) : nullptr, SSL_free) {
  if (tls_ == nullptr) return;
  SSL_set_app_data(tls_.get(), const_cast<char*>(protocol));
  SSL_set_fd(tls_.get(), descriptor);
  SSL_set_accept_state(tls_.get());
}

bool ByteStream::is_established() const {
  return tls_ == nullptr || SSL_is_init_finished(tls_.get()) == 1;
}

ByteStream::Transfer ByteStream::Read(absl::Span<char> to) {
  if (tls_ == nullptr) {
    const ssize_t bytes = recv(descriptor_, to.data(), to.size(), 0);
    if (bytes > 0) return {static_cast<size_t>(bytes)};
    return {0, bytes < 0 && errno == EAGAIN ? Stop::kAwaitReadable : Stop::kClosed};
  }
  // Only whole records are taken, so that nothing waits inside OpenSSL while the socket is quiet.
  Transfer transfer;
  while (to.size() - transfer.bytes >= SSL3_RT_MAX_PLAIN_LENGTH) {
    size_t bytes = 0;
    const int result =
        SSL_read_ex(tls_.get(), &to[transfer.bytes], to.size() - transfer.bytes, &bytes);
    if (result != 1) return {transfer.bytes, WhyTlsStopped(result)};
    transfer.bytes += bytes;
  }
  return transfer;
}

ByteStream::Transfer ByteStream::Write(absl::Span<const char> bytes) {
  if (tls_ == nullptr) {
    const ssize_t sent = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return {0, errno == EAGAIN ? Stop::kAwaitWritable : Stop::kClosed};
    return {static_cast<size_t>(sent),
            sent < std::ssize(bytes) ? Stop::kAwaitWritable : Stop::kDone};
  }
  Transfer transfer;
  while (transfer.bytes < bytes.size()) {
    size_t sent = 0;
    const int result =
        SSL_write_ex(tls_.get(), &bytes[transfer.bytes], bytes.size() - transfer.bytes, &sent);
    if (result != 1) return {transfer.bytes, WhyTlsStopped(result)};
    transfer.bytes += sent;
  }
  return transfer;
}

ByteStream::Stop ByteStream::WhyTlsStopped(int result) const {
  const int error = SSL_get_error(tls_.get(), result);
  ERR_clear_error();  // The thread's next connection would otherwise see this one's errors.
  if (error == SSL_ERROR_WANT_READ) return Stop::kAwaitReadable;
  return error == SSL_ERROR_WANT_WRITE ? Stop::kAwaitWritable : Stop::kClosed;
}

void ByteStream::EndWriting() {
  if (tls_ != nullptr) SSL_shutdown(tls_.get());
  ERR_clear_error();
  shutdown(descriptor_, SHUT_WR);
}

bool ByteStream::IsDelivered() const {
  int unacknowledged = 0;
  ioctl(descriptor_, SIOCOUTQ, &unacknowledged);
  return unacknowledged == 0;
}

}  // namespace ragtime

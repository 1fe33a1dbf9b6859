#ifndef RAGTIME_SERVER_NET_TLS_H_
#define RAGTIME_SERVER_NET_TLS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

struct ssl_ctx_st;

namespace ragtime {

// The server's certificates, and the rules for a handshake. It is immutable and thread-safe.
using TlsContext = std::shared_ptr<ssl_ctx_st>;

// Takes texts in PEM. Unless `client_ca` is empty, clients need a certificate that it has signed.
absl::StatusOr<TlsContext> MakeTlsContext(const std::string& certificates, const std::string& key,
                                          const std::string& client_ca);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_TLS_H_

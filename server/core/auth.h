// Authentication of callers, by a bearer token or by a client certificate.

#ifndef RAGTIME_SERVER_CORE_AUTH_H_
#define RAGTIME_SERVER_CORE_AUTH_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/net/tls.h"

namespace ragtime {

// One string for each of the security flags: its path, or its file's text. Any may be empty.
struct SecurityFiles {
  bool operator==(const SecurityFiles&) const = default;

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token;
};

// Holds the server's credentials as their files last had them. The class is thread-safe.
class Authenticator {
 public:
  static absl::StatusOr<std::unique_ptr<Authenticator>> Make(const SecurityFiles& paths);

  // Takes in the files that have changed. If one cannot be used, the log says so, and what it held
  // before stays in force. Only one thread may call this.
  void Reread();

  // Returns null if there is no TLS.
  TlsContext tls() const;
  bool has_tls() const { return !paths_.tls_cert.empty(); }
  bool needs_certificate() const { return !paths_.tls_client_ca.empty(); }
  bool needs_token() const { return !paths_.token.empty(); }

  // Fails with UNAUTHENTICATED unless the Authorization header has the token, if there is one.
  absl::Status CheckToken(std::string_view authorization) const;

 private:
  explicit Authenticator(SecurityFiles paths) : paths_(std::move(paths)) {}

  // These return whether anything changed.
  absl::StatusOr<bool> ReadTokenFile();
  absl::StatusOr<bool> ReadTlsFiles();

  const SecurityFiles paths_;
  SecurityFiles tls_texts_;  // These are what `tls_` was made from.
  absl::Status last_token_error_;
  absl::Status last_tls_error_;

  mutable absl::Mutex mutex_;
  std::string token_ ABSL_GUARDED_BY(mutex_);
  TlsContext tls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_AUTH_H_

// Authentication of callers, by a bearer token or by a client certificate.

#ifndef RAGTIME_SERVER_CORE_AUTH_H_
#define RAGTIME_SERVER_CORE_AUTH_H_

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace ragtime {

// The paths that the security flags give. Any of them may be empty.
struct SecurityFiles {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token;
};

// Whether only this machine can reach the address. The only host name that counts is "localhost".
bool IsLoopback(const std::string& host);

class Authenticator {
 public:
  static absl::StatusOr<Authenticator> Make(const SecurityFiles& files);

  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }

  // Whether callers need neither a token nor a certificate.
  bool is_open() const { return token_.empty() && !mutual_; }

  // Fails with UNAUTHENTICATED unless the call has the bearer token, if there is one.
  absl::Status Check(const grpc::ServerContextBase& context) const;
  // Checks the HTTP port's Authorization header in the same way. That port cannot see a client's
  // certificate, so this always fails if one is required.
  absl::Status CheckHttp(std::string_view authorization) const;

 private:
  absl::Status CheckToken(std::string_view authorization) const;

  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  std::string token_;
  bool mutual_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_AUTH_H_

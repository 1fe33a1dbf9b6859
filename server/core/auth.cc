#include "server/core/auth.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include "absl/strings/match.h"
#include "base/files.h"

namespace ragtime {

bool IsLoopback(const std::string& host) {
  in_addr v4 = {};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6 = {};
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

absl::StatusOr<Authenticator> Authenticator::Make(const SecurityFiles& files) {
  Authenticator authenticator;
  if (!files.token.empty()) {
    RAGTIME_ASSIGN_OR_RETURN(authenticator.token_, Within("--token-file", ReadToken(files.token)));
  }
  if (files.tls_cert.empty() && files.tls_key.empty() && files.tls_client_ca.empty())
    return authenticator;
  if (files.tls_cert.empty() || files.tls_key.empty()) {
    return Invalid("TLS needs both --tls-cert and --tls-key");
  }

  authenticator.mutual_ = !files.tls_client_ca.empty();
  grpc::SslServerCredentialsOptions tls(
      authenticator.mutual_ ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  RAGTIME_ASSIGN_OR_RETURN(pair.cert_chain, Within("--tls-cert", ReadCredential(files.tls_cert)));
  RAGTIME_ASSIGN_OR_RETURN(pair.private_key, Within("--tls-key", ReadCredential(files.tls_key)));
  if (authenticator.mutual_) {
    RAGTIME_ASSIGN_OR_RETURN(tls.pem_root_certs,
                             Within("--tls-client-ca", ReadCredential(files.tls_client_ca)));
  }
  authenticator.credentials_ = grpc::SslServerCredentials(tls);
  return authenticator;
}

absl::Status Authenticator::Check(const grpc::ServerContextBase& context) const {
  if (token_.empty()) return absl::OkStatus();
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return CheckToken("");
  return CheckToken({header->second.data(), header->second.size()});
}

absl::Status Authenticator::CheckHttp(std::string_view authorization) const {
  if (mutual_) return absl::PermissionDeniedError("this needs a certificate; use the gRPC port");
  return token_.empty() ? absl::OkStatus() : CheckToken(authorization);
}

absl::Status Authenticator::CheckToken(std::string_view authorization) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, kScheme)) {
    return absl::UnauthenticatedError("this server needs a bearer token");
  }
  const std::string_view given = authorization.substr(kScheme.size());
  if (given.size() == token_.size() &&
      CRYPTO_memcmp(given.data(), token_.data(), given.size()) == 0) {
    return absl::OkStatus();
  }
  return absl::UnauthenticatedError("the bearer token is wrong");
}

}  // namespace ragtime

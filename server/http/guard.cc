#include "server/http/guard.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace ragtime {
namespace {

// Returns "host:port" for "scheme://host:port".
std::string AuthorityOf(const std::string& origin) {
  const size_t slashes = origin.find("://");
  return slashes == std::string::npos ? "" : absl::AsciiStrToLower(origin.substr(slashes + 3));
}

std::string WithoutPort(const std::string& authority) {
  return authority.substr(
      0, authority.starts_with('[') ? authority.find(']') + 1 : authority.find(':'));
}

// The owner of any other name could point it at this server after a browser has loaded a page from
// it. The browser would then take that page and this server for one origin.
bool CannotBeRebound(const std::string& host) {
  in_addr address = {};
  return host == "localhost" || host.ends_with(".localhost") || host.starts_with('[') ||
         inet_pton(AF_INET, host.c_str(), &address) == 1;
}

// A browser names the page's origin in every POST, and in every GET whose reply it would show to
// another origin. Other clients send no origin.
absl::Status CheckSite(const HttpGuard& guard, bool has_credentials, const HttpHead& head) {
  const std::string authority = absl::AsciiStrToLower(head.host);
  const std::string host = WithoutPort(authority);
  const bool is_own_host = has_credentials || host.empty() || CannotBeRebound(host) ||
                           std::ranges::any_of(guard.page_origins, [&](const std::string& origin) {
                             return WithoutPort(AuthorityOf(origin)) == host;
                           });
  if (guard.is_loopback && !is_own_host) {
    return Error(absl::StatusCode::kPermissionDenied,
                 "this server listens on loopback and has no token, so it does not answer to the "
                 "name {}. Call it as localhost, or give that name's origin to --page-origin",
                 Quoted(host));
  }
  if (head.origin.empty() || std::ranges::count(guard.page_origins, head.origin) > 0 ||
      (is_own_host && !authority.empty() && AuthorityOf(head.origin) == authority)) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kPermissionDenied,
               "a web page of the origin {} may not call this server. If that is where you show "
               "the server's own page, give it to --page-origin",
               Quoted(head.origin));
}

}  // namespace

absl::Status HttpGuard::Check(const Authenticator& authenticator, HttpRoute::Kind kind,
                              const HttpHead& head) const {
  using enum HttpRoute::Kind;
  if (kind == kProbe) return absl::OkStatus();
  RAGTIME_RETURN_IF_ERROR(CheckSite(*this, is_https || authenticator.needs_token(), head));
  const bool needs_tls =
      kind == kMetadata ? authenticator.needs_certificate() : authenticator.has_tls();
  if (needs_tls && !is_https) {
    return Error(absl::StatusCode::kPermissionDenied,
                 "this needs {}, which this port does not have. Use the gRPC port, or {}",
                 authenticator.needs_certificate() ? "a certificate and TLS" : "TLS",
                 https_port ? fmt::format("HTTPS on port {} (--https-port)", *https_port)
                            : "start the server with --https-port");
  }
  return kind == kPage ? absl::OkStatus() : authenticator.CheckToken(head.authorization);
}

}  // namespace ragtime

#ifndef RAGTIME_SERVER_HTTP_GUARD_H_
#define RAGTIME_SERVER_HTTP_GUARD_H_

#include <optional>
#include <string>
#include <vector>

#include "server/core/auth.h"
#include "server/http/message.h"

namespace ragtime {

// Decides who may use the routes of one port.
//
//   Kind of route   Refused to other sites   Needs the token   Needs TLS, if the server has it
//   kProbe          no                       no                no
//   kPage           yes                      no                yes
//   kMetadata       yes                      yes               only under --tls-client-ca
//   kInference      yes                      yes               yes
struct HttpGuard {
  absl::Status Check(const Authenticator& authenticator, HttpRoute::Kind kind,
                     const HttpHead& head) const;

  bool is_https = false;
  bool is_loopback = false;       // Whether the port listens only there.
  std::optional<int> https_port;  // This is for the errors of the other port.
  // The origins at which a proxy shows the server's own page, such as "https://ml.example.com".
  std::vector<std::string> page_origins;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_HTTP_GUARD_H_

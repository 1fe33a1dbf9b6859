#include "client/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace ragtime::client {
namespace {

// Returns "host" for "host:8001", and "::1" for "[::1]:8001" or "::1".
absl::string_view HostOf(absl::string_view endpoint) {
  if (absl::ConsumePrefix(&endpoint, "[")) return endpoint.substr(0, endpoint.find(']'));
  if (std::ranges::count(endpoint, ':') > 1) return endpoint;
  return endpoint.substr(0, endpoint.find(':'));
}

// A server that listens on all interfaces prints 0.0.0.0 or ::, which also leads to this machine.
bool IsLocalHost(absl::string_view host) {
  const std::string name(absl::StripSuffix(host, "."));
  if (name == "localhost" || name.ends_with(".localhost")) return true;
  const std::string unmapped(absl::StripPrefix(name, "::ffff:"));
  in_addr v4 = {};
  if (inet_pton(AF_INET, unmapped.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
  }
  in6_addr v6 = {};
  if (inet_pton(AF_INET6, name.c_str(), &v6) != 1) return false;
  return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
}

}  // namespace

absl::Status CheckAddress(const std::string& address) {
  for (const std::string scheme : {"http://", "https://", "grpc://", "grpcs://", "tcp://"}) {
    if (!absl::StartsWithIgnoreCase(address, scheme)) continue;
    return Invalid(
        "the address {} is a URL, but gRPC takes HOST:PORT. Leave out {}{}, and name the server's "
        "gRPC port, which is 8001 by default",
        Quoted(address), Quoted(scheme),
        scheme.ends_with("s://") ? ", turn the option tls on" : "");
  }
  const bool is_only_a_port =
      std::ranges::all_of(absl::StripPrefix(address, ":"), absl::ascii_isdigit);
  if (is_only_a_port) {
    return Invalid("the address {} names no host. Give HOST:PORT, such as 127.0.0.1:8001",
                   Quoted(address));
  }
  return absl::OkStatus();
}

bool IsLocal(const std::string& address) {
  const std::string lowered = absl::AsciiStrToLower(address);
  absl::string_view endpoints = lowered;
  if (lowered.starts_with("unix:") || lowered.starts_with("unix-abstract:")) return true;
  for (const char* scheme : {"dns:", "ipv4:", "ipv6:"}) absl::ConsumePrefix(&endpoints, scheme);
  endpoints.remove_prefix(endpoints.rfind('/') + 1);  // Before the last slash is a DNS server.
  const std::vector<absl::string_view> list = absl::StrSplit(endpoints, ',');
  return std::ranges::any_of(list, IsLocalHost, HostOf);
}

absl::StatusOr<Servers> FindServers(const std::string& address) {
  absl::string_view name = address;
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:"))
    return Servers{{address}};
  if (absl::ConsumePrefix(&name, "ipv4:") || absl::ConsumePrefix(&name, "ipv6:")) {
    return Servers{absl::StrSplit(name, ',')};
  }
  if (!absl::ConsumePrefix(&name, "dns:///")) absl::ConsumePrefix(&name, "dns:");
  if (absl::StrContains(name, '/')) {
    return Invalid("a sequence cannot find its replica through the DNS server that {} names",
                   Quoted(address));
  }
  const std::string host(HostOf(name));
  const size_t colon = name.find(':', name.find(host) + host.size());
  const std::string port(colon != absl::string_view::npos ? name.substr(colon + 1) : "443");
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0) {
    return Error(absl::StatusCode::kUnavailable, "cannot look up {}: {}", Quoted(host),
                 gai_strerror(error));
  }
  Servers servers = {.authority = {name.data(), name.size()}};
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    char ip[NI_MAXHOST] = {};
    getnameinfo(each->ai_addr, each->ai_addrlen, ip, sizeof ip, nullptr, 0, NI_NUMERICHOST);
    servers.addresses.push_back(each->ai_family == AF_INET6 ? fmt::format("[{}]:{}", ip, port)
                                                            : fmt::format("{}:{}", ip, port));
  }
  freeaddrinfo(found);
  return servers;
}

}  // namespace ragtime::client

// What the clients need to know of a server's address.

#ifndef RAGTIME_CLIENT_ADDRESS_H_
#define RAGTIME_CLIENT_ADDRESS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime::client {

// Fails, with advice, for an address that gRPC would mistake for a host name, such as a URL.
absl::Status CheckAddress(const std::string& address);

// Whether the address names this machine, which a proxy on another machine could not reach. The
// address may have any of gRPC's forms, such as "dns:///localhost:8001" or
// "ipv4:127.0.0.1:8001,127.0.0.1:9001".
bool IsLocal(const std::string& address);

struct Servers {
  std::vector<std::string> addresses;  // Each is IP:PORT.
  std::string authority;               // The HOST:PORT that they were looked up by, if any.
};

// Returns the servers that the address lists, or that its name has now.
absl::StatusOr<Servers> FindServers(const std::string& address);

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_ADDRESS_H_

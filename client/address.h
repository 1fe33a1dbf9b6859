// What the clients need to know of a server's address.

#ifndef RAGTIME_CLIENT_ADDRESS_H_
#define RAGTIME_CLIENT_ADDRESS_H_

#include <string>

#include "absl/status/status.h"

namespace ragtime::client {

// Fails, with advice, for an address that gRPC would mistake for a host name, such as a URL.
absl::Status CheckAddress(const std::string& address);

// Whether the address names this machine, which a proxy on another machine could not reach. The
// address may have any of gRPC's forms, such as "dns:///localhost:8001" or
// "ipv4:127.0.0.1:8001,127.0.0.1:9001".
bool IsLocal(const std::string& address);

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_ADDRESS_H_

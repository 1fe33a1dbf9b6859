#ifndef RAGTIME_SERVER_NET_ADDRESS_H_
#define RAGTIME_SERVER_NET_ADDRESS_H_

#include <string>

namespace ragtime {

// Returns "host:port", or "[host]:port" for IPv6.
std::string Address(const std::string& host, int port);

// Whether only this machine can reach the address. The only host name that counts is "localhost".
bool IsLoopback(const std::string& host);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_NET_ADDRESS_H_

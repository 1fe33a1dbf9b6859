#ifndef RAGTIME_CLIENT_DATATYPE_H_
#define RAGTIME_CLIENT_DATATYPE_H_

#include <string>
#include <type_traits>

namespace ragtime::client {

// Returns the protocol's name for a C++ type: "FP32" for float, "INT64" for int64_t, and so on.
template <typename T>
requires std::is_arithmetic_v<T> std::string DatatypeOf() {
  if (std::is_same_v<T, bool>) return "BOOL";
  const std::string bits = std::to_string(8 * sizeof(T));
  if (std::is_floating_point_v<T>) return "FP" + bits;
  return (std::is_signed_v<T> ? "INT" : "UINT") + bits;
}

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_DATATYPE_H_

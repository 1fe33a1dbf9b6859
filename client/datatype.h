#ifndef RAGTIME_CLIENT_DATATYPE_H_
#define RAGTIME_CLIENT_DATATYPE_H_

#include <string>
#include <type_traits>

namespace ragtime::client {

// The name on the wire for a C++ type: "FP32" for float, "INT64" for int64_t, and so on.
template <typename T>
requires std::is_arithmetic_v<T> std::string DatatypeOf() {
  if (std::is_same_v<T, bool>) return "BOOL";
  const char* kind = std::is_floating_point_v<T> ? "FP" : std::is_signed_v<T> ? "INT" : "UINT";
  return kind + std::to_string(8 * sizeof(T));
}

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_DATATYPE_H_

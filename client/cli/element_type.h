// The wire's element types, as the command line reads and prints them.

#ifndef RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_
#define RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_

#include <string>
#include <string_view>

namespace ragtime::cli {

struct ElementType {
  // Null if there is none.
  static const ElementType* Named(std::string_view datatype);
  static const ElementType* FromNumpy(std::string_view code);

  std::string_view datatype;  // "FP32"
  std::string_view numpy;     // "f4"; empty if NumPy lacks it.
  size_t bytes;
  // As JSON has it, but for NaN and infinity. With `digits` of 0, floats are exact.
  std::string (*format)(const char* element, int digits);
};

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_

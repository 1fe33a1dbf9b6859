// The wire's element types, as the command line reads and prints them.

#ifndef RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_
#define RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_

#include <string>
#include <string_view>

namespace ragtime::cli {

// Holds any value of any element type exactly.
using Number = long double;

struct ElementType {
  // Both return null if there is no such type.
  static const ElementType* Named(std::string_view datatype);
  static const ElementType* FromNumpy(std::string_view code);

  std::string_view datatype;  // "FP32"
  std::string_view numpy;     // "f4"; empty if NumPy lacks it.
  size_t bytes;
  // Formats an element as JSON would, except for NaN and infinity. If `digits` is 0, a float gets
  // as many digits as it takes to be exact.
  std::string (*format)(const char* element, int digits);
  Number (*load)(const char* element);
  // Floats are rounded to the nearest. Returns false if an integer type cannot hold the value
  // exactly, or if a finite value would become infinite.
  bool (*store)(Number value, char* element);
};

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_ELEMENT_TYPE_H_

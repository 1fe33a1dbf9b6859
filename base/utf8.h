#ifndef RAGTIME_BASE_UTF8_H_
#define RAGTIME_BASE_UTF8_H_

#include <unicode/utf8.h>

#include <cstdint>
#include <string_view>

namespace ragtime {

// This uses only a macro of ICU, so its callers need not link the library.
inline bool IsUtf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  UChar32 code = 0;
  for (size_t place = 0; place < text.size() && code >= 0;) {
    U8_NEXT(bytes, place, text.size(), code);
  }
  return code >= 0;
}

}  // namespace ragtime

#endif  // RAGTIME_BASE_UTF8_H_

#ifndef RAGTIME_TESTS_SANITIZERS_ORIGINAL_H_
#define RAGTIME_TESTS_SANITIZERS_ORIGINAL_H_

#include <dlfcn.h>

// The library's function with the name of the one that calls this, which must not be inlined.
template <typename Signature>
[[gnu::noinline]] Signature* Original() {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

#endif  // RAGTIME_TESTS_SANITIZERS_ORIGINAL_H_

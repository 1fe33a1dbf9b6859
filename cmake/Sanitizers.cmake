# For the presets that set RAGTIME_SANITIZE. Everything defined after this is instrumented.
set(CMAKE_CXX_FLAGS_SANITIZED "-O1 -gline-tables-only -fno-omit-frame-pointer -Wno-pass-failed")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=${RAGTIME_SANITIZE}>")
add_link_options(-fsanitize=${RAGTIME_SANITIZE})

add_library(sanitizer_support OBJECT tests/sanitizers/options.cc)
if(RAGTIME_SANITIZE STREQUAL "thread")
  target_sources(sanitizer_support PRIVATE tests/sanitizers/abseil.cc)
  target_include_directories(sanitizer_support PRIVATE .)
else()
  # The counters that guide the fuzzers cost the suites little, and spare a third build.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize-coverage=inline-8bit-counters,pc-table>")
  # With more than the checks of addresses, each unrolled tile would take minutes to compile.
  set(sanitized_tile_flags -fno-sanitize=undefined -fno-sanitize-coverage=inline-8bit-counters,pc-table)
endif()
link_libraries($<BUILD_INTERFACE:$<TARGET_OBJECTS:sanitizer_support>>
               $<BUILD_INTERFACE:$<TARGET_FILE:absl::synchronization>>)

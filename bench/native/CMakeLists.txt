add_executable(ragtime-bench closed_loop.cc driver.cc live.cc peak.cc trace.cc)
target_link_libraries(ragtime-bench PRIVATE ragtime_client ragtime_engine)
set_source_files_properties(peak.cc PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

# The rest are libraries to preload, which would clash with a sanitizer's own hooks.
if(RAGTIME_SANITIZE)
  return()
endif()

# In the newest Abseil, the functions that this replaces are inline.
if(absl_VERSION VERSION_LESS 20250000)
  add_library(ragtime-lock-counter MODULE lock_counter.cc)
  target_link_libraries(ragtime-lock-counter PRIVATE absl::synchronization ${CMAKE_DL_LIBS})
  set_target_properties(ragtime-lock-counter PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(ragtime-older-cpu MODULE older_cpu.cc)
  set_target_properties(ragtime-older-cpu PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

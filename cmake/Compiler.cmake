set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are Halide's, so -O3 would buy only build time.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# ccache takes precompiled headers only with this sloppiness. In its depend mode it does not run the
# preprocessor a second time, which a clean build would pay for.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
# Clang would otherwise refuse a precompiled header that came from the cache, by its files' times.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# Parsing these takes most of the time that a small file needs to compile. A source must still
# include what it uses, which clang-tidy checks, since it runs without them.
set(RAGTIME_PRECOMPILED_HEADERS
  <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional> <set>
  <string> <variant> <vector> <absl/container/inlined_vector.h> <absl/functional/function_ref.h>
  <absl/status/statusor.h> <absl/types/span.h> <fmt/core.h>)

# Without -ffp-contract=off, a loop's vector body and its scalar tail could round differently,
# and an item's bits would depend on where it lies in a minibatch.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    -ffp-contract=off)
# GCC sees these, wrongly, in an absl::InlinedVector that is moved.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds;-Wno-maybe-uninitialized>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER 14)
  add_compile_options(-Wno-uninitialized)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

# Compiles each of these folders as one file, which takes less than half the time, since its sources
# instantiate the same templates. So the private names within a folder must differ. A source that
# has options of its own stays apart.
function(ragtime_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, in which an anonymous namespace would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE OUTPUT_VARIABLE path)
    file(GLOB together CONFIGURE_DEPENDS ${path}/*.cc)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${together} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

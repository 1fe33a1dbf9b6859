cmake_minimum_required(VERSION 3.25)
file(STRINGS version.txt version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS version.txt)
# Halide's package needs C.
project(ragtime VERSION ${version} LANGUAGES C CXX)

option(RAGTIME_BUILD_TESTS "Build the tests and the benchmark driver" ON)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
if(RAGTIME_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(kernels/opencl)
add_subdirectory(engine)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/Packaging.cmake)

if(RAGTIME_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench/native)
  add_subdirectory(tests)
endif()

# The kernels and their tests by themselves, which need no library for the other machine.
# scripts/test --arm cross-compiles this.
cmake_minimum_required(VERSION 3.25)
project(ragtime_kernel_tests LANGUAGES C CXX)

include(../../cmake/Compiler.cmake)
include_directories(../..)
add_subdirectory(../../kernels kernels)

set(BUILD_GMOCK OFF)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
include(GoogleTest)
enable_testing()

file(GLOB sources CONFIGURE_DEPENDS ../kernels/*.cc)
add_executable(kernels_test ${sources})
target_link_libraries(kernels_test PRIVATE ragtime_kernels gtest_main)
target_compile_options(kernels_test PRIVATE -O1)
gtest_discover_tests(kernels_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)

find_package(GTest REQUIRED)
include(GoogleTest)

# Tests spend their time in the libraries, so optimising them would only slow the build.
add_compile_options(-O0)

function(ragtime_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)
endfunction()

ragtime_test(kernels_test
  SOURCES kernels/attention_test.cc kernels/elementwise_test.cc kernels/normalize_test.cc
          kernels/product_test.cc
  LIBRARIES ragtime_kernels)

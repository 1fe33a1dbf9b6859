find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(fuzz)

# Tests spend their time in the libraries, so optimising them would only slow the build.
add_compile_options(-O0)

function(ragtime_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)
endfunction()

file(GLOB kernel_tests CONFIGURE_DEPENDS kernels/*.cc)
ragtime_test(kernels_test SOURCES ${kernel_tests} LIBRARIES ragtime_kernels)

file(GLOB opencl_tests CONFIGURE_DEPENDS opencl/*.cc)
ragtime_test(opencl_test SOURCES ${opencl_tests} LIBRARIES ragtime_engine ragtime_opencl)

file(GLOB_RECURSE engine_tests CONFIGURE_DEPENDS engine/*.cc)
ragtime_test(engine_test SOURCES ${engine_tests} LIBRARIES ragtime_engine onnx_messages)

file(GLOB server_tests CONFIGURE_DEPENDS server/*.cc)
ragtime_test(server_test SOURCES ${server_tests} LIBRARIES ragtime_server)

ragtime_test(client_test SOURCES client/client_test.cc client/sequence_test.cc
             client/strings_test.cc
             LIBRARIES ragtime_client onnx_messages re2::re2)
add_dependencies(client_test ragtime-server)
target_compile_definitions(client_test PRIVATE
  RAGTIME_SERVER="$<TARGET_FILE:ragtime-server>"
  RAGTIME_MODEL="${PROJECT_SOURCE_DIR}/examples/spaces/spaces.onnx")

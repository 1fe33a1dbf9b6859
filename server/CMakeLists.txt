add_compile_definitions(RAGTIME_VERSION="${PROJECT_VERSION}")

# No inference passes through these large files, so they are built with -O1, which is quicker. -O0
# would not do: the linker keeps one copy of each inline function, and an unoptimised copy from here
# would slow every other file.
set_source_files_properties(main.cc options.cc PROPERTIES
                            COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# static_files.h has each file of rest/static/ as a string, so that the program needs no others.
ragtime_embed(static_files.h ragtime::files rest/static FILENAME)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /main.cc$)
add_library(ragtime_server STATIC ${sources})
target_include_directories(ragtime_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ragtime_server
  PUBLIC ragtime_engine ragtime_proto open_inference_proto absl::time PkgConfig::prometheus
         spdlog::spdlog
  PRIVATE Boost::url CLI11::CLI11 CURL::libcurl grpc_protocols nlohmann_json::nlohmann_json
          OpenSSL::Crypto OpenSSL::SSL PkgConfig::nghttp2 re2::re2 ZLIB::ZLIB)
target_precompile_headers(ragtime_server PRIVATE ${RAGTIME_PRECOMPILED_HEADERS}
  <absl/synchronization/mutex.h> <google/protobuf/generated_message_reflection.h>
  <google/protobuf/map_field.h> <google/protobuf/message.h>)
ragtime_compile_together(ragtime_server
  . api core generation grpc http hub memory net repository rest rpc sequences)

add_executable(ragtime-server main.cc)
target_link_libraries(ragtime-server PRIVATE ragtime_server)

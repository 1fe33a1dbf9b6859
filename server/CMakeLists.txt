add_compile_definitions(RAGTIME_VERSION="${PROJECT_VERSION}")

# Little or no inference passes through these files, so they are built with -O1, which is quicker.
# -O0 would not do: the linker keeps one copy of each inline function, and an unoptimised copy from
# here would slow every other file.
file(GLOB hub_sources CONFIGURE_DEPENDS hub/*.cc)
set_source_files_properties(
  ${hub_sources} api/metadata.cc check.cc core/auth.cc logging.cc main.cc net/acceptor.cc
  net/tls.cc options.cc ports.cc profiler.cc repository/companion_files.cc repository/discovery.cc
  repository/fingerprint.cc repository/load_versions.cc repository/loader.cc
  repository/model_config.cc
  repository/sequence_batching.cc rest/management.cc rest/routes.cc rpc/health.cc rpc/reflection.cc
  rpc/services.cc server.cc triton_flags.cc
  PROPERTIES COMPILE_OPTIONS -O1)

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
          OpenSSL::SSL PkgConfig::nghttp2 re2::re2 ZLIB::ZLIB)
target_precompile_headers(ragtime_server PRIVATE ${RAGTIME_PRECOMPILED_HEADERS}
  <absl/synchronization/mutex.h> <google/protobuf/generated_message_reflection.h>
  <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)

add_executable(ragtime-server main.cc)
target_link_libraries(ragtime-server PRIVATE ragtime_server)

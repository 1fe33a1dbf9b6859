add_compile_definitions(RAGTIME_VERSION="${PROJECT_VERSION}")

# No inference passes through these files, so they are built with -O1, which is quicker. -O0 would
# not do: the linker keeps one copy of each inline function, and an unoptimised copy from here would
# slow every other file.
set_source_files_properties(
  api/metadata.cc check.cc core/auth.cc http/listener.cc http/routes.cc logging.cc main.cc
  net/acceptor.cc net/tls.cc options.cc profiler.cc repository/discovery.cc
  repository/fingerprint.cc repository/loader.cc repository/model_config.cc rpc/health.cc
  rpc/reflection.cc rpc/services.cc server.cc triton_flags.cc
  PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /main.cc$)
add_library(ragtime_server STATIC ${sources})
target_link_libraries(ragtime_server
  PUBLIC ragtime_engine ragtime_proto open_inference_proto absl::time PkgConfig::prometheus
         spdlog::spdlog
  PRIVATE Boost::url CLI11::CLI11 grpc_protocols nlohmann_json::nlohmann_json OpenSSL::SSL
          PkgConfig::nghttp2 re2::re2 ZLIB::ZLIB)
target_precompile_headers(ragtime_server PRIVATE ${RAGTIME_PRECOMPILED_HEADERS}
  <absl/synchronization/mutex.h> <google/protobuf/generated_message_reflection.h>
  <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)

add_executable(ragtime-server main.cc)
target_link_libraries(ragtime-server PRIVATE ragtime_server)

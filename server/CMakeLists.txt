add_compile_definitions(RAGTIME_VERSION="${PROJECT_VERSION}")

add_library(ragtime_server STATIC
  admission.cc compute_service.cc discovery.cc heartbeat.cc http_port.cc metadata_services.cc
  metrics.cc model_infer.cc options.cc predict.cc repository.cc server.cc wire.cc)
target_link_libraries(ragtime_server
  PUBLIC ragtime_engine ragtime_proto open_inference_proto absl::time PkgConfig::prometheus
         spdlog::spdlog
  PRIVATE CLI11::CLI11 gRPC::grpc++_reflection PkgConfig::httplib)
# These run once, or seldom, and are slow to optimise.
set_source_files_properties(discovery.cc http_port.cc metadata_services.cc options.cc
                            PROPERTIES COMPILE_OPTIONS -O0)

add_executable(ragtime-server main.cc)
target_link_libraries(ragtime-server PRIVATE ragtime_server health_descriptor)
install(TARGETS ragtime-server)

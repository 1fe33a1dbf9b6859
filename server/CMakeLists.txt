add_compile_definitions(RAGTIME_VERSION="${PROJECT_VERSION}")

# Every request passes through these.
set(hot admission.cc compute_service.cc contract.cc exchange.cc metrics.cc model_infer.cc parsing.cc
        predict.cc repository.cc stream.cc task_queue.cc wire.cc)
# These are not worth the time that optimising them takes.
set(cold config.cc discovery.cc grpc_port.cc http_port.cc http_routes.cc loader.cc logging.cc
         metadata.cc options.cc security.cc server.cc services.cc)
set_source_files_properties(${cold} main.cc PROPERTIES COMPILE_OPTIONS -O0)

add_library(ragtime_server STATIC ${hot} ${cold})
target_link_libraries(ragtime_server
  PUBLIC ragtime_engine ragtime_proto open_inference_proto absl::time PkgConfig::prometheus
         spdlog::spdlog
  PRIVATE CLI11::CLI11 gRPC::grpc++_reflection nlohmann_json::nlohmann_json OpenSSL::Crypto
          PkgConfig::httplib)

add_executable(ragtime-server main.cc)
target_link_libraries(ragtime-server PRIVATE ragtime_server health_descriptor)

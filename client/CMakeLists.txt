add_library(ragtime_client STATIC address.cc client.cc prediction.cc request.cc sequence.cc)
add_library(Ragtime::client ALIAS ragtime_client)
target_link_libraries(ragtime_client PUBLIC ragtime_base ragtime_proto gRPC::grpc++)
target_include_directories(ragtime_client INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}/generated>"
  $<INSTALL_INTERFACE:include/ragtime>)
target_compile_features(ragtime_client INTERFACE cxx_std_20)
ragtime_compile_together(ragtime_client .)
# So that users can link it into shared libraries.
set_target_properties(ragtime_client ragtime_proto PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER command_sources EXCLUDE REGEX /main.cc$)
add_library(ragtime_cli STATIC ${command_sources})
target_link_libraries(ragtime_cli
  PUBLIC ragtime_client absl::synchronization PRIVATE nlohmann_json::nlohmann_json re2::re2)
target_precompile_headers(ragtime_cli PRIVATE ${RAGTIME_PRECOMPILED_HEADERS}
  <google/protobuf/message.h> <nlohmann/json.hpp>)
ragtime_compile_together(ragtime_cli cli)

add_executable(ragtime cli/main.cc)
target_link_libraries(ragtime PRIVATE ragtime_cli CLI11::CLI11)
target_compile_definitions(ragtime PRIVATE RAGTIME_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_OPTIONS -O1)

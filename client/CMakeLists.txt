add_library(ragtime_client STATIC client.cc prediction.cc request.cc)
target_link_libraries(ragtime_client PUBLIC ragtime_base ragtime_proto)
# For projects that take this one in with add_subdirectory.
target_include_directories(ragtime_client
  INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_compile_features(ragtime_client INTERFACE cxx_std_20)

add_executable(ragtime
  cli/element_type.cc cli/json_input.cc cli/main.cc cli/npy.cc cli/predict.cc cli/print.cc)
target_link_libraries(ragtime PRIVATE ragtime_client CLI11::CLI11 nlohmann_json::nlohmann_json re2::re2)
target_compile_definitions(ragtime PRIVATE RAGTIME_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cli/main.cc PROPERTIES COMPILE_OPTIONS -O0)
install(TARGETS ragtime)

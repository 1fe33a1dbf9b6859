# Compiles each STEM.proto into one library. Code includes "STEM.pb.h".
function(ragtime_proto name)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  add_library(${name} STATIC)
  foreach(stem IN LISTS ARGN)
    set(outputs ${folder}/${stem}.pb.h ${folder}/${stem}.pb.cc)
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${folder} ${stem}.proto
      DEPENDS ${stem}.proto
      VERBATIM)
    target_sources(${name} PRIVATE ${outputs})
  endforeach()
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -O1)
endfunction()

ragtime_proto(ragtime_proto ragtime/v1/inference)
ragtime_proto(open_inference_proto inference/config inference/management inference/service)
ragtime_proto(onnx_messages ragtime/onnx/model)
ragtime_proto(grpc_protocols grpc/health/v1/health grpc/reflection/v1alpha/reflection)

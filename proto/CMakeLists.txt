# Compiles each STEM.proto into one library. Code includes "STEM.pb.h" or, for those in SERVICES,
# "STEM.grpc.pb.h".
function(ragtime_proto name type)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "MESSAGES;SERVICES")
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  add_library(${name} ${type})
  foreach(stem IN LISTS arg_MESSAGES arg_SERVICES)
    set(outputs ${folder}/${stem}.pb.h ${folder}/${stem}.pb.cc)
    set(flags --cpp_out=${folder})
    if(stem IN_LIST arg_SERVICES)
      list(APPEND outputs ${folder}/${stem}.grpc.pb.h ${folder}/${stem}.grpc.pb.cc)
      list(APPEND flags --grpc_out=${folder}
           --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${stem}.proto
      DEPENDS ${stem}.proto
      VERBATIM)
    target_sources(${name} PRIVATE ${outputs})
  endforeach()
  if(arg_SERVICES)
    target_link_libraries(${name} PUBLIC gRPC::grpc++)
  endif()
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -O1)
endfunction()

ragtime_proto(ragtime_proto STATIC SERVICES ragtime/v1/inference)
ragtime_proto(open_inference_proto STATIC
  MESSAGES inference/config inference/management SERVICES inference/service)
ragtime_proto(onnx_messages STATIC MESSAGES ragtime/onnx/model)
# Nothing refers to it, so the linker would drop it from an archive.
ragtime_proto(health_descriptor OBJECT MESSAGES grpc/health/v1/health)

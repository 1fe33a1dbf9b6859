# Compiles STEM.proto into a library. Code includes "STEM.pb.h" or "STEM.grpc.pb.h".
function(ragtime_proto name type stem)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${folder})
  set(outputs ${folder}/${stem}.pb.h ${folder}/${stem}.pb.cc)
  set(flags --cpp_out=${folder})
  if("WITH_STUBS" IN_LIST ARGN)
    list(APPEND outputs ${folder}/${stem}.grpc.pb.h ${folder}/${stem}.grpc.pb.cc)
    list(APPEND flags --grpc_out=${folder}
         --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${stem}.proto
    DEPENDS ${stem}.proto
    VERBATIM)
  add_library(${name} ${type} ${outputs})
  target_link_libraries(${name} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
  target_compile_options(${name} PRIVATE -O1)
endfunction()

ragtime_proto(ragtime_proto STATIC ragtime/v1/inference WITH_STUBS)
ragtime_proto(open_inference_proto STATIC inference/service WITH_STUBS)
# Nothing refers to it, so the linker would drop it from an archive.
ragtime_proto(health_descriptor OBJECT grpc/health/v1/health)

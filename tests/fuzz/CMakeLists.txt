# Only the asan preset can link the fuzzers. Other builds declare their sources, for clang-tidy.
function(ragtime_fuzzer name)
  add_library(${name}_target OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
  target_link_libraries(${name}_target PUBLIC fuzzing ${ARGN})
  if(RAGTIME_SANITIZE MATCHES address)
    add_executable(${name}_fuzzer)
    target_link_libraries(${name}_fuzzer PRIVATE ${name}_target)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

add_library(fuzzing STATIC EXCLUDE_FROM_ALL mutate.cc scratch.cc)
target_link_libraries(fuzzing PUBLIC ragtime_base protobuf::libprotobuf)
if(RAGTIME_SANITIZE MATCHES address)
  # The mutator's own branches must not count as discoveries.
  target_compile_options(fuzzing PRIVATE -fno-sanitize-coverage=inline-8bit-counters,pc-table)
endif()

ragtime_fuzzer(model ragtime_engine onnx_messages)
ragtime_fuzzer(request ragtime_server)
ragtime_fuzzer(connection ragtime_server)
ragtime_fuzzer(config ragtime_server)
ragtime_fuzzer(input ragtime_cli)
ragtime_fuzzer(tokenizer ragtime_engine)

# Halide's targets, and the program that generates code.
set(halide_target_baseline x86-64-linux)
set(halide_target_avx2 ${halide_target_baseline}-sse41-avx-avx2-fma-f16c)
set(halide_target_avx512 ${halide_target_avx2}-avx512-avx512_skylake)
set(halide_target_neon arm-64-linux)

if(NOT CMAKE_CROSSCOMPILING)
  find_package(Halide REQUIRED COMPONENTS Halide)  # Not its image formats.
elseif(NOT TARGET Halide::Runtime)
  find_path(HALIDE_HEADERS HalideRuntime.h PATHS /usr/include/halide14 NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  add_library(Halide::Runtime INTERFACE IMPORTED)
  target_include_directories(Halide::Runtime INTERFACE ${HALIDE_HEADERS})
endif()

set(halide_features no_runtime-no_asserts-no_bounds_query-c_plus_plus_name_mangling)
if(Halide_VERSION VERSION_LESS 15)
  # LLVM may reorder the sums of a loop that it unrolls. Later Halides leave loops alone.
  string(APPEND halide_features -disable_llvm_loop_opt)
endif()

# From this folder's generators/*.cc. Builds for another machine, or with sanitizers, take those of
# RAGTIME_HOST_BUILD, which know every target.
function(ragtime_add_generators name)
  if(RAGTIME_HOST_BUILD)
    add_executable(${name} IMPORTED)
    set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${RAGTIME_HOST_BUILD}/generators/${name})
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS generators/*.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE Halide::Generator)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} PRIVATE <Halide.h>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/generators)
endfunction()

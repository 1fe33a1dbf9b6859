# Halide's targets, and the program that generates code.
set(halide_target_baseline x86-64-linux)
set(halide_target_avx2 ${halide_target_baseline}-sse41-avx-avx2-fma-f16c)
set(halide_target_avx512 ${halide_target_avx2}-avx512-avx512_skylake)
set(halide_target_neon arm-64-linux)

# A build with another toolchain takes the generators of RAGTIME_HOST_BUILD, which know every target,
# and so needs no Halide of its own. Their version and their one header lie beside them.
if(RAGTIME_HOST_BUILD)
  set(generators_folder ${RAGTIME_HOST_BUILD}/generators)
  file(STRINGS ${generators_folder}/halide-version.txt Halide_VERSION)
else()
  find_package(Halide REQUIRED COMPONENTS Halide)  # Not its image formats.
  set(generators_folder ${PROJECT_BINARY_DIR}/generators)
  get_target_property(halide_headers Halide::Runtime INTERFACE_INCLUDE_DIRECTORIES)
  string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" halide_headers ${halide_headers})
  configure_file(${halide_headers}/HalideRuntime.h ${generators_folder}/HalideRuntime.h COPYONLY)
  file(CONFIGURE OUTPUT ${generators_folder}/halide-version.txt CONTENT ${Halide_VERSION})
endif()

set(halide_features no_runtime-no_asserts-no_bounds_query-c_plus_plus_name_mangling)
if(Halide_VERSION VERSION_LESS 15)
  # LLVM may reorder the sums of a loop that it unrolls. Later Halides leave loops alone.
  string(APPEND halide_features -disable_llvm_loop_opt)
endif()

# Builds a program from this folder's generators/*.cc.
function(ragtime_add_generators name)
  if(RAGTIME_HOST_BUILD)
    add_executable(${name} IMPORTED)
    set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${generators_folder}/${name})
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS generators/*.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE Halide::Generator)
  target_compile_options(${name} PRIVATE -O0)
  target_precompile_headers(${name} PRIVATE <Halide.h>)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generators_folder})
endfunction()

# Each generator becomes a function ragtime::opencl::<generator>, which holds its program as text.
include(${PROJECT_SOURCE_DIR}/cmake/Halide.cmake)
ragtime_add_generators(opencl_generators)

# Only the headers: the library is loaded if a model asks for it.
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ragtime_opencl STATIC ${sources})
target_include_directories(ragtime_opencl SYSTEM
  PUBLIC ${OPENCL_HEADERS} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ragtime_opencl
  PUBLIC ragtime_base absl::synchronization
  PRIVATE Halide::Runtime absl::inlined_vector ${CMAKE_DL_LIBS})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(host ${halide_target_neon})
else()
  set(host ${halide_target_baseline})
endif()
set(folder ${CMAKE_CURRENT_BINARY_DIR}/halide)
file(MAKE_DIRECTORY ${folder})
foreach(generator dense_floats dense_halves depthwise_floats depthwise_halves map_floats map_halves
                  narrow pool_floats pool_halves widen)
  add_custom_command(
    OUTPUT ${folder}/${generator}.h ${folder}/${generator}.o
    COMMAND opencl_generators -g ${generator} -f ragtime::opencl::${generator} -n ${generator}
            -e c_header,object -o ${folder} target=${host}-opencl-user_context-${halide_features}
    DEPENDS opencl_generators
    COMMENT "Generating ${generator} for OpenCL"
    VERBATIM)
  target_sources(ragtime_opencl PRIVATE ${folder}/${generator}.h ${folder}/${generator}.o)
endforeach()

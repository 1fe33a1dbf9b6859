# Only the headers: the library is loaded if a model asks for it.
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

# The driver compiles the programs, so program_texts.h has each file of programs/ as a string.
ragtime_embed(program_texts.h ragtime::opencl::texts programs STEM)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ragtime_opencl STATIC ${sources})
target_include_directories(ragtime_opencl SYSTEM
  PUBLIC ${OPENCL_HEADERS} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ragtime_opencl
  PUBLIC ragtime_base absl::synchronization
  PRIVATE ${CMAKE_DL_LIBS})

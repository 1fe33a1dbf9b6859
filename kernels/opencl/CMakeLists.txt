# Only the headers: the library is loaded if a model asks for it.
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)

# The driver compiles the programs, so program_texts.h has each file of programs/ as a string.
file(GLOB programs CONFIGURE_DEPENDS programs/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${programs})
set(texts "")
foreach(program ${programs})
  cmake_path(GET program STEM name)
  file(READ ${program} text)
  string(APPEND texts "inline constexpr char ${name}[] = R\"cl(${text})cl\";\n")
endforeach()
file(CONFIGURE OUTPUT program_texts.h @ONLY
  CONTENT "#pragma once\nnamespace ragtime::opencl::texts {\n@texts@}\n")

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(ragtime_opencl STATIC ${sources})
target_include_directories(ragtime_opencl SYSTEM
  PUBLIC ${OPENCL_HEADERS} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ragtime_opencl
  PUBLIC ragtime_base absl::synchronization
  PRIVATE ${CMAKE_DL_LIBS})

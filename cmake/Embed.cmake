# Writes a header, into the present build folder, that has each file of `folder` as a string. A
# string is named after its file's STEM or whole FILENAME, as `named_by` says.
function(ragtime_embed header namespace folder named_by)
  file(GLOB paths CONFIGURE_DEPENDS ${folder}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(texts "")
  foreach(path ${paths})
    cmake_path(GET path ${named_by} name)
    string(MAKE_C_IDENTIFIER ${name} name)
    file(READ ${path} text)
    string(APPEND texts "inline constexpr char ${name}[] = R\"file(${text})file\";\n")
  endforeach()
  file(CONFIGURE OUTPUT ${header} @ONLY CONTENT "#pragma once\nnamespace @namespace@ {\n@texts@}\n")
endfunction()

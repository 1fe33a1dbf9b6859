# cmake -S examples/plugin -B build/plugin -DCMAKE_PREFIX_PATH=WHERE_RAGTIME_IS_INSTALLED
cmake_minimum_required(VERSION 3.25)
project(delta_plugin LANGUAGES C)

find_path(RAGTIME_PLUGIN_HEADERS ragtime_plugin.h PATH_SUFFIXES ragtime REQUIRED)
add_library(delta MODULE delta.c)
target_include_directories(delta PRIVATE ${RAGTIME_PLUGIN_HEADERS})

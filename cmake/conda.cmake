# The toolchain of a release: the compiler, C library and other libraries of the conda-forge
# environment at RAGTIME_CONDA, and nothing of this system's. scripts/package uses it.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RAGTIME_CONDA)
set(triple ${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${RAGTIME_CONDA}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${RAGTIME_CONDA}/bin/${triple}-g++)
# Debian's compiler does the same by default.
set(CMAKE_CXX_FLAGS_INIT -fPIE)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pie -Wl,--as-needed,-z,relro")

set(CMAKE_PREFIX_PATH ${RAGTIME_CONDA})
set(CMAKE_FIND_ROOT_PATH ${RAGTIME_CONDA} ${RAGTIME_CONDA}/${triple}/sysroot)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${RAGTIME_CONDA}/lib/pkgconfig)
# CMake's own module for protobuf does not know that it now depends on Abseil.
set(CMAKE_FIND_PACKAGE_PREFER_CONFIG ON)

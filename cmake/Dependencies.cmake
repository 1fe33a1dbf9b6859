find_package(absl REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)  # Beast and Asio are only headers.
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(Protobuf REQUIRED)
find_package(gRPC REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(OpenSSL REQUIRED)
find_package(re2 REQUIRED)  # Through the module that gRPC brings.
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

# The newest Abseil deprecates locks that take a pointer, which are the only ones that Debian's has.
if(absl_VERSION VERSION_GREATER 20250000)
  add_compile_options(-Wno-deprecated-declarations)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2>=1.52)
pkg_check_modules(oniguruma REQUIRED IMPORTED_TARGET oniguruma)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

# `cmake --install`, and two Debian packages from `cpack`: ragtime, with the programs and the
# example model, and ragtime-dev, with the client library.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS ragtime ragtime-server COMPONENT programs)
install(FILES examples/spaces/spaces.onnx
        DESTINATION ${CMAKE_INSTALL_DATADIR}/ragtime/models COMPONENT programs)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT programs)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT programs)

set_target_properties(ragtime_client PROPERTIES EXPORT_NAME client)
install(TARGETS ragtime_base ragtime_client ragtime_proto EXPORT Ragtime COMPONENT dev)
install(FILES client/client.h client/datatype.h client/prediction.h client/request.h
              client/sequence.h
        DESTINATION include/ragtime/client COMPONENT dev)
install(FILES plugin/ragtime_plugin.h DESTINATION include/ragtime COMPONENT dev)
install(FILES proto/limits.h DESTINATION include/ragtime/proto COMPONENT dev)
install(FILES proto/ragtime/v1/inference.proto
              ${PROJECT_BINARY_DIR}/generated/ragtime/v1/inference.pb.h
        DESTINATION include/ragtime/ragtime/v1 COMPONENT dev)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ragtime)
write_basic_package_version_file(RagtimeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT Ragtime NAMESPACE Ragtime:: FILE RagtimeTargets.cmake
        DESTINATION ${package_folder} COMPONENT dev)
install(FILES cmake/RagtimeConfig.cmake ${PROJECT_BINARY_DIR}/RagtimeConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT dev)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Ragtime project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server for ONNX models, without padding")
set(CPACK_COMPONENT_PROGRAMS_DESCRIPTION "The server, and its command-line client.")
set(CPACK_COMPONENT_DEV_DESCRIPTION "The C++ client library, and its CMake package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME ragtime)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SUGGESTS "ocl-icd-libopencl1, opencl-icd")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
  "libabsl-dev, libfmt-dev, libgrpc++-dev, libprotobuf-dev, pkg-config, protobuf-compiler-grpc")
include(CPack)

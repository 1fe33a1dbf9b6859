add_library(ragtime_base INTERFACE)
target_link_libraries(ragtime_base INTERFACE absl::cord absl::status absl::statusor absl::strings fmt::fmt)

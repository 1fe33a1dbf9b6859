add_executable(ragtime-bench closed_loop.cc driver.cc peak.cc profile.cc)
target_link_libraries(ragtime-bench PRIVATE ragtime_client ragtime_engine)
set_source_files_properties(peak.cc PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")

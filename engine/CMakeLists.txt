file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(ragtime_engine STATIC ${sources})
target_link_libraries(ragtime_engine
  PUBLIC ragtime_base ragtime_kernels absl::inlined_vector absl::synchronization
  PRIVATE ragtime_opencl absl::flat_hash_map absl::hash ICU::uc nlohmann_json::nlohmann_json
          onnx_messages OpenMP::OpenMP_CXX PkgConfig::oniguruma re2::re2 ${CMAKE_DL_LIBS})
target_precompile_headers(ragtime_engine PRIVATE ${RAGTIME_PRECOMPILED_HEADERS})

# Nothing reads the floating-point exception flags. Unless GCC is told so, it vectorises no loop in
# which a comparison decides whether to compute, as in PRelu or a saturating Cast.
file(GLOB choosing_loops CONFIGURE_DEPENDS operators/elementwise/*.cc operators/reduce/reduce.cc
     operators/gradients/pool_gradient.cc)
set_source_files_properties(${choosing_loops} PROPERTIES
                            COMPILE_OPTIONS -fno-trapping-math SKIP_PRECOMPILE_HEADERS ON)

ragtime_compile_together(ragtime_engine
  axes decoder executor executor/control_flow framework generation gradients gradients/rules graph
  inspect lowering lowering/attention lowering/composite lowering/containers lowering/microsoft
  lowering/ml model onnx operators/attention operators/conv operators/decoding operators/gradients
  operators/index operators/matmul operators/ml operators/opencl operators/quantized
  operators/recurrent operators/reduce operators/shape operators/strings operators/vision passes
  passes/fusion passes/quantized scheduler sparse streaming tensor text text/chat text/tokenizer
  tracing)

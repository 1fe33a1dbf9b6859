# Each generator is compiled ahead of time, once for each instruction set, into a function
# ragtime::kernels::<isa>::<generator>. The results need neither libHalide nor Halide's runtime.
include(${CMAKE_CURRENT_LIST_DIR}/../cmake/Halide.cmake)

set(generators
  attention_product attention_softmax
  math power
  binary depthwise depthwise_3_1 depthwise_3_2 depthwise_5_1 depthwise_5_2 dequantize
  gates gemm gemv layer_norm lstm_gates max_pool quantize reach rms_norm row_ranges
  rows_to_bytes signs softmax sums_to_bytes sums_to_floats to_bfloats unary winograd_back
  winograd_forward winograd_1d_back winograd_1d_forward)
# Only these have panels of several steps.
set(generators_avx2 gemm_8)
set(generators_avx512 gemm_16 gemm_32 gemm_48)
# These rely on the order of every step, which Halide would otherwise change.
set(features_math -strict_float)
set(features_power -strict_float)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets neon)
  set(tiles neon neon_dot neon_i8mm neon_bf16)
  set(panel_tiles portable neon_dot)
else()
  set(instruction_sets baseline avx2 avx512)
  set(tiles sse2 avx2 avx2_signs avx_vnni avx512 avx512_vnni avx512_bf16 avx512_popcount amx)
  set(panel_tiles portable avx2 avx_vnni avx512 avx512_vnni)
endif()

ragtime_add_generators(kernel_generators)

file(GLOB sources CONFIGURE_DEPENDS *.cc f32/*.cc panels/*.cc quantized/*.cc winograd/*.cc)
list(FILTER sources EXCLUDE REGEX "/table.cc$")
add_library(ragtime_kernels STATIC ${sources})
target_include_directories(ragtime_kernels SYSTEM PRIVATE ${generators_folder})
target_compile_options(ragtime_kernels PRIVATE -fopenmp-simd)

# Halide has no int8, BF16 or binary dot products, so those tiles use intrinsics.
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx2_signs -mavx2)
set(flags_avx_vnni ${flags_avx2} -mavxvnni)
set(flags_avx512 -mavx512bw)
set(flags_avx512_vnni -mavx512bw -mavx512vl -mavx512vnni)
set(flags_avx512_bf16 -mavx512bw -mavx512bf16)
set(flags_avx512_popcount -mavx512bw -mavx512vpopcntdq)
set(flags_amx -mavx512bw)
set(flags_neon_dot -march=armv8.2-a+dotprod)
set(flags_neon_i8mm -march=armv8.2-a+i8mm)
set(flags_neon_bf16 -march=armv8.2-a+bf16)
list(TRANSFORM tiles PREPEND quantized/tiles/)
list(TRANSFORM panel_tiles PREPEND panels/tiles/)
foreach(tile IN LISTS tiles panel_tiles)
  cmake_path(GET tile FILENAME name)
  target_sources(ragtime_kernels PRIVATE ${tile}.cc)
  set_source_files_properties(${tile}.cc PROPERTIES
                              COMPILE_OPTIONS "${flags_${name}};${sanitized_tile_flags}")
endforeach()

foreach(isa IN LISTS instruction_sets)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${isa})
  file(MAKE_DIRECTORY ${folder}/halide)
  add_library(kernel_table_${isa} OBJECT table.cc)
  target_compile_definitions(kernel_table_${isa} PRIVATE RAGTIME_TABLE_ISA=${isa})
  target_include_directories(kernel_table_${isa} SYSTEM PRIVATE ${folder})
  target_sources(ragtime_kernels PRIVATE $<TARGET_OBJECTS:kernel_table_${isa}>)

  foreach(generator IN LISTS generators generators_${isa})
    set(stem ${folder}/halide/${generator})
    add_custom_command(
      OUTPUT ${stem}.h ${stem}.o
      COMMAND kernel_generators -g ${generator} -f ragtime::kernels::${isa}::${generator}
              -n ${generator} -e c_header,assembly -o ${folder}/halide
              target=${halide_target_${isa}}-${halide_features}${features_${generator}}
      # Halide 14's only prefetch is the one that passes by L2, which is where weights must wait.
      COMMAND sed -i s/prefetchnta/prefetcht1/ ${stem}.s
      COMMAND ${CMAKE_C_COMPILER} -c ${stem}.s -o ${stem}.o
      DEPENDS kernel_generators
      COMMENT "Generating ${generator} for ${isa}"
      VERBATIM)
    target_sources(kernel_table_${isa} PRIVATE ${stem}.h)
    target_sources(ragtime_kernels PRIVATE ${stem}.o)
  endforeach()
endforeach()

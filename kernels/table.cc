// This file is compiled once for each instruction set, against the headers that are generated for
// it.

#include "kernels/table.h"

#include "halide/attention_product.h"
#include "halide/attention_softmax.h"
#include "halide/binary.h"
#include "halide/depthwise.h"
#include "halide/depthwise_3_1.h"
#include "halide/depthwise_3_2.h"
#include "halide/depthwise_5_1.h"
#include "halide/depthwise_5_2.h"
#include "halide/dequantize.h"
#include "halide/gates.h"
#include "halide/gemm.h"
#include "halide/gemv.h"
#include "halide/layer_norm.h"
#include "halide/lstm_gates.h"
#include "halide/math.h"
#include "halide/max_pool.h"
#include "halide/power.h"
#include "halide/quantize.h"
#include "halide/reach.h"
#include "halide/rms_norm.h"
#include "halide/row_ranges.h"
#include "halide/rows_to_bytes.h"
#include "halide/signs.h"
#include "halide/softmax.h"
#include "halide/sums_to_bytes.h"
#include "halide/sums_to_floats.h"
#include "halide/to_bfloats.h"
#include "halide/unary.h"
#include "halide/winograd_1d_back.h"
#include "halide/winograd_1d_forward.h"
#include "halide/winograd_back.h"
#include "halide/winograd_forward.h"

#if __has_include("halide/gemm_16.h")
#include "halide/gemm_16.h"
#include "halide/gemm_32.h"
#include "halide/gemm_48.h"
#define RAGTIME_GEMMS gemm_16, gemm_32, gemm_48, gemm
#elif __has_include("halide/gemm_8.h")
#include "halide/gemm_8.h"
#define RAGTIME_GEMMS gemm_8, gemm
#else
#define RAGTIME_GEMMS gemm
#endif

namespace ragtime::kernels::RAGTIME_TABLE_ISA {

const Table kTable = {attention_product,
                      attention_softmax,
                      binary,
                      depthwise,
                      depthwise_3_1,
                      depthwise_3_2,
                      depthwise_5_1,
                      depthwise_5_2,
                      dequantize,
                      gates,
                      layer_norm,
                      lstm_gates,
                      math,
                      power,
                      max_pool,
                      {RAGTIME_GEMMS},
                      quantize,
                      reach,
                      rms_norm,
                      row_ranges,
                      rows_to_bytes,
                      signs,
                      softmax,
                      sums_to_bytes,
                      sums_to_floats,
                      gemv,
                      to_bfloats,
                      unary,
                      winograd_back,
                      winograd_forward,
                      winograd_1d_back,
                      winograd_1d_forward};

}  // namespace ragtime::kernels::RAGTIME_TABLE_ISA

// Compiled once for each instruction set, against the headers generated for it.

#include "kernels/table.h"

#include "halide/attention.h"
#include "halide/binary.h"
#include "halide/byte_depthwise.h"
#include "halide/byte_depthwise_3_1.h"
#include "halide/byte_depthwise_3_2.h"
#include "halide/depthwise.h"
#include "halide/depthwise_3_1.h"
#include "halide/depthwise_3_2.h"
#include "halide/depthwise_5_1.h"
#include "halide/depthwise_5_2.h"
#include "halide/dequantize.h"
#include "halide/gates.h"
#include "halide/gemv.h"
#include "halide/layer_norm.h"
#include "halide/lstm_gates.h"
#include "halide/max_pool.h"
#include "halide/product.h"
#include "halide/quantize.h"
#include "halide/reach.h"
#include "halide/signs.h"
#include "halide/softmax.h"
#include "halide/sums_to_bytes.h"
#include "halide/sums_to_floats.h"
#include "halide/to_bfloats.h"
#include "halide/unary.h"
#include "halide/winograd_back.h"
#include "halide/winograd_forward.h"

#if __has_include("halide/product_16.h")
#include "halide/product_16.h"
#include "halide/product_32.h"
#include "halide/product_48.h"
#define RAGTIME_PRODUCTS product_16, product_32, product_48, product
#else
#define RAGTIME_PRODUCTS product
#endif

namespace ragtime::kernels::RAGTIME_TABLE_ISA {

const Table kTable = {attention,
                      binary,
                      byte_depthwise,
                      byte_depthwise_3_1,
                      byte_depthwise_3_2,
                      depthwise,
                      depthwise_3_1,
                      depthwise_3_2,
                      depthwise_5_1,
                      depthwise_5_2,
                      dequantize,
                      gates,
                      layer_norm,
                      lstm_gates,
                      max_pool,
                      {RAGTIME_PRODUCTS},
                      quantize,
                      reach,
                      signs,
                      softmax,
                      sums_to_bytes,
                      sums_to_floats,
                      gemv,
                      to_bfloats,
                      unary,
                      winograd_back,
                      winograd_forward};

}  // namespace ragtime::kernels::RAGTIME_TABLE_ISA

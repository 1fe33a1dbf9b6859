// The graph passes. Each takes a validated graph and leaves one that computes the same. A pass that
// fuses replaces the last node of its pattern, and leaves the rest for DropDead. passes.cc gives
// their order. In their names, a product is a matrix multiplication or a convolution.

#ifndef RAGTIME_ENGINE_PASSES_PASSES_H_
#define RAGTIME_ENGINE_PASSES_PASSES_H_

#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Runs the passes that suit any device. The value infos are up to date afterwards. The constants
// that it computes are paid from `allowance`, in bytes, which a model's subgraphs share.
absl::Status Rewrite(Graph& graph, const Target& target, int64_t& allowance);

// Runs the passes from UseBfloats on: those for the target's precision and device and then, if
// `rewrite`, those for the nodes that stay on the CPU. `takes_chunks` says that the model has
// state.
absl::Status Specialize(Graph& graph, const Target& target, bool rewrite,
                        bool takes_chunks = false);

enum class Folding { kAll, kKeepQuantized };

// Computes what depends on no request, unless the result is much larger than its inputs, or than
// what is left of the allowance.
absl::Status FoldConstants(Graph& graph, const Target& target, Folding folding, int64_t& allowance);

// Bypasses Identity and Dropout, and the casts, reshapes, transposes and pools that change nothing.
void DropIdentities(Graph& graph);

// Keeps one of each set of equal small constants, and of equal nodes with equal inputs.
void MergeDuplicates(Graph& graph);

// Removes nodes and frees constants that no output needs.
void DropDead(Graph& graph);

// Gives a Reshape a constant shape where one would do, so that the nodes that computed the shape
// become dead.
void SimplifyReshapes(Graph& graph);

// Turns Reshape, Transpose, Reshape into one Transpose where only the last two axes swap.
void UnwrapTransposes(Graph& graph);

// Makes one Transpose of two in a row.
void MergeTransposes(Graph& graph);

// Converts convolutions and pools from NCHW to NHWC, and the nodes between them too.
void MoveChannelsLast(Graph& graph);

void FuseLayerNorm(Graph& graph);
void FuseGelu(Graph& graph);
void FuseSwish(Graph& graph);

// Adds two masks to each other, and not to attention's scores in turn.
void SumMasks(Graph& graph);
// Turns scaled, masked softmax attention, with the transposes around it, into ragtime.Attention.
void FuseAttention(Graph& graph);

// Turns a matrix multiplication with constant weights, or a 1x1 convolution, into ragtime.Linear.
// Fuses that node, or any other convolution, with the scale, bias, batch norm, residual and
// activation that follow it. Weights that will be held in 16 bits take no scale.
void FuseProducts(Graph& graph, const Target& target);

// Moves a DequantizeLinear past the nodes that only pick elements, so that they work on the
// quantised values.
void SinkDequantize(Graph& graph);
// Makes an int8 operator of a Conv, Gemm or MatMul whose input and weights are both dequantised.
void FuseQdqProducts(Graph& graph);
// Fuses a MatMul with the DequantizeLinear of weights that are small integers, which then stay
// packed.
absl::Status FuseBlockProducts(Graph& graph, const Target& target);
// Fuses a ConvInteger, or a MatMulInteger with constant weights, with the Add, Cast and Mul that
// turn its INT32 sums into floats.
void FuseIntegerProducts(Graph& graph);
// Fuses a QuantizeLinear with the int8 matrix multiplication or convolution before it, or with the
// elementwise nodes that lead to it from other int8 values.
void FuseQuantize(Graph& graph, const Target& target);

// Makes a ragtime.BinaryConv of a Conv that multiplies signs.
void FuseBinary(Graph& graph);
// Keeps the values between two binary convolutions packed.
void FoldThresholds(Graph& graph, const Target& target);

// Unlike the other passes, these two change results. The first has fused matrix multiplications and
// convolutions round their operands to BF16. The second has matrix multiplications and 1x1
// convolutions quantise them to int8.
void UseBfloats(Graph& graph);
void UseInt8(Graph& graph, const Target& target);

// Reads the weights of each int8 operator, and gives it the tile for small weights if that is
// faster.
void CountSpills(Graph& graph, const Target& target);

// Moves the nodes that suit the target's device there, with the copies that they need.
absl::Status Place(Graph& graph, const Target& target);
// Has the convolutions and pools on the device read and write images, with the changes of format
// that they need.
absl::Status UseImages(Graph& graph, const Target& target);

// These make one node of a depthwise convolution on the CPU and the small 1x1 convolutions around
// it, in FP32 and in int8.
void FuseInvertedResiduals(Graph& graph);
void FuseIntegerInvertedResiduals(Graph& graph);

// Has the CPU's 3x3 convolutions use Winograd's algorithm, which takes fewer multiplications, where
// that pays. It changes their rounding.
void UseWinograd(Graph& graph);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_PASSES_H_

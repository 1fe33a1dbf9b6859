// The order of the passes, from top to bottom, with the reason for each place. A graph goes through
// Rewrite and then through Specialize. passes.h says what each pass does.

#include "engine/passes/passes.h"

#include <algorithm>

#include "base/status.h"
#include "engine/gradients/differentiate.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

// Runs passes on a graph. After each pass it drops the dead nodes and infers the value infos again.
// It keeps the first error, and does nothing after it.
class PassRunner {
 public:
  PassRunner(Graph& graph, const Target& target, int64_t& allowance)
      : graph_(graph), target_(target), allowance_(allowance) {}

  void Run(void (*pass)(Graph&)) {
    if (!status_.ok()) return;
    pass(graph_);
    DropDeadAndValidate();
  }

  void Run(void (*pass)(Graph&, const Target&)) {
    if (!status_.ok()) return;
    pass(graph_, target_);
    DropDeadAndValidate();
  }

  void Run(absl::Status (*pass)(Graph&, const Target&)) {
    if (status_.ok()) status_ = pass(graph_, target_);
    if (status_.ok()) DropDeadAndValidate();
  }

  // Folding validates as it goes. The next Run drops whatever it leaves dead.
  void Fold(Folding folding) {
    if (!status_.ok()) return;
    status_ = FoldConstants(graph_, target_, folding, allowance_);
  }

  const absl::Status& status() const { return status_; }

 private:
  void DropDeadAndValidate() {
    DropDead(graph_);
    status_ = Validate(graph_, target_);
  }

  Graph& graph_;
  const Target& target_;
  int64_t& allowance_;
  absl::Status status_;
};

}  // namespace

absl::Status Rewrite(Graph& graph, const Target& target, int64_t& allowance) {
  PassRunner passes(graph, target, allowance);

  // 1. Fuse QDQ models into int8 operators. This comes first because full constant folding would
  // turn their int8 weights into floats.
  if (std::ranges::count(graph.nodes, "DequantizeLinear", &Node::op) > 0) {
    // The passes below need scales and zero points to be constants.
    passes.Fold(Folding::kKeepQuantized);
    // These two bring each DequantizeLinear next to the node that computes on its output, which
    // is where FuseQdqProducts looks for it.
    passes.Run(DropIdentities);
    passes.Run(SinkDequantize);
    // Sinking can leave a Transpose or a Reshape of int8 weights, and the fusion needs a constant.
    passes.Fold(Folding::kKeepQuantized);
    passes.Run(FuseQdqProducts);
    passes.Run(FuseBlockProducts);
  }

  // 2. Simplify, so that the patterns below have fewer spellings to match.
  // Patterns recognise weights and scalars only if they are constants.
  passes.Fold(Folding::kAll);
  // Patterns do not look through an Identity.
  passes.Run(DropIdentities);
  // A pattern that uses a value twice, as a layer norm does x - mean, needs it to be one value.
  passes.Run(MergeDuplicates);
  // FuseAttention looks through a Transpose, but not through a Reshape.
  passes.Run(UnwrapTransposes);
  // A Shape node counts as a reader, and most fusions absorb only values that have one reader.
  passes.Run(SimplifyReshapes);

  // 3. Fuse the patterns that are matched on ONNX's own operators and axes.
  // This matches means over the last axes, and MoveChannelsLast may renumber those.
  passes.Run(FuseLayerNorm);
  // FuseProducts can absorb an activation only once it is a single node.
  passes.Run(FuseGelu);
  passes.Run(FuseSwish);
  // Backward nodes read values from within the patterns above, which would then not be fused. The
  // patterns below would hide values that they need, and must see them to be of use to them.
  if (HasGradientNodes(graph)) {
    passes.Run(NarrowToPickedStep);
    passes.Run(Differentiate);
    passes.Fold(Folding::kAll);
    passes.Run(DropIdentities);
    passes.Run(MergeTransposes);
    passes.Run(DropIdentities);
    passes.Run(MergeDuplicates);
    passes.Run(SimplifyReshapes);
  }
  // FuseAttention takes only one mask.
  passes.Run(SumMasks);
  // This matches MatMul, which FuseProducts replaces wherever the second input is a constant.
  passes.Run(FuseAttention);
  // This matches Conv and Pad in NCHW, and MoveChannelsLast replaces the Conv.
  passes.Run(FuseBinary);

  // 4. Convert images from NCHW to NHWC. The fusions after this take a convolution's channels to
  // be its last axis, like the columns of a matrix multiplication.
  passes.Run(MoveChannelsLast);
  // The conversion leaves Transposes of constants.
  passes.Fold(Folding::kAll);
  // An int8 or binary convolution is made with a Transpose on each side. Where two Transposes
  // cancel, the first of these passes makes them one that changes nothing, and the second drops it.
  passes.Run(MergeTransposes);
  passes.Run(DropIdentities);

  // 5. Fuse matrix multiplications and convolutions with the nodes that follow them.
  // This absorbs the Cast of INT32 sums, and FuseProducts extends only nodes whose output is FP32.
  passes.Run(FuseIntegerProducts);
  // This evaluates the nodes between two binary convolutions. It would miss an activation that
  // FuseProducts had moved into the first convolution.
  passes.Run(FoldThresholds);
  passes.Run(FuseProducts);
  // A QuantizeLinear directly follows its int8 operator only once the bias and the Relu or Clip
  // between them have been absorbed.
  passes.Run(FuseQuantize);

  // 6. Clean up.
  // FuseQuantize leaves an Identity where a lookup table would change nothing.
  passes.Run(DropIdentities);
  // Passes can make equal nodes, as when two binary convolutions each transpose the same input.
  passes.Run(MergeDuplicates);
  return passes.status();
}

absl::Status Specialize(Graph& graph, const Target& target, bool rewrite, bool takes_chunks) {
  // 7. Apply the model's precision and device. These passes look for the ragtime.Linear and
  // ragtime.Conv nodes that Rewrite makes.
  if (target.precision == DType::kBfloat16) UseBfloats(graph);
  if (target.precision == DType::kInt8) UseInt8(graph, target);
  if (target.device != nullptr) RAGTIME_RETURN_IF_ERROR(Place(graph, target));
  if (target.uses_images) RAGTIME_RETURN_IF_ERROR(UseImages(graph, target));

  // 8. Choose the kernels that exist only on the CPU. These passes come last, so that they
  // take only the nodes that step 7 has left there.
  if (rewrite) {
    // This looks only at the int8 nodes that are not yet part of a block.
    CountSpills(graph, target);
    FuseIntegerInvertedResiduals(graph);
    FuseInvertedResiduals(graph);
    // Winograd's sums depend on a step's position, and so on where the sequence is cut.
    if (!takes_chunks) UseWinograd(graph);
  }
  return absl::OkStatus();
}

}  // namespace ragtime

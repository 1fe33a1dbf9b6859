// Keeps the values between a device's convolutions and pools in images. As in Place, a node's
// output gets an image copy, and a ToBuffer defines the value itself, which is dead unless a node
// needs a buffer. A ToImage fills the image copy of any other value.

#include <map>

#include "base/status.h"
#include "engine/framework/fused.h"
#include "engine/framework/on_device.h"
#include "engine/operators/registry.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "kernels/opencl/memory.h"

namespace ragtime {
namespace {

class ImagePlacer {
 public:
  ImagePlacer(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  absl::Status Visit(Node node) {
    if (node.IsOneOf("Shape Size") && node.device != Device::kCpu) ReadImageIfAny(node.inputs[0]);
    if (!SuitsImages(node)) {
      graph_.nodes.push_back(std::move(node));
      return absl::OkStatus();
    }
    node.attributes["images"] = int64_t{1};
    RAGTIME_ASSIGN_OR_RETURN(const auto op, MakeOperator(graph_, node, target_));

    const ValueId x = node.inputs[0];
    if (!images_.contains(x) && HasWholeTexels(x))
      AddChange("ragtime.ToImage", x, AddImage(x), node);
    // A residual is read only once, so it is not worth a change of format.
    for (ValueId& input : node.inputs) ReadImageIfAny(input);

    const ValueId output = node.outputs[0];
    const bool writes_image = static_cast<const OnDevice&>(*op).WritesImage();
    if (writes_image) node.outputs[0] = AddImage(output);
    graph_.nodes.push_back(node);
    if (writes_image) AddChange("ragtime.ToBuffer", node.outputs[0], output, node);
    return absl::OkStatus();
  }

 private:
  // A convolution reads each pixel many times. The other nodes only follow their input, so the
  // products of a transformer stay in buffers.
  bool SuitsImages(const Node& node) const {
    if (node.device == Device::kCpu || node.inputs.empty()) return false;
    if (node.op == ops::kConv) return true;
    if (!images_.contains(node.inputs[0])) return false;
    // Only an operator that can read images takes the attribute.
    Node with_images = node;
    with_images.attributes["images"] = int64_t{1};
    return MakeOperator(graph_, with_images, target_).ok();
  }

  bool HasWholeTexels(ValueId id) const {
    const ValueInfo& info = graph_.info(id);
    return !info.is_constant() && info.shape.back().is_number() &&
           info.shape.back().number() % opencl::kQuad == 0;
  }

  void ReadImageIfAny(ValueId& input) const {
    if (const auto image = images_.find(input); image != images_.end()) input = image->second;
  }

  ValueId AddImage(ValueId id) {
    return images_[id] = graph_.AddValue(graph_.values[id].name + "/image");
  }

  void AddChange(const char* op, ValueId from, ValueId to, const Node& near) {
    graph_.nodes.push_back({op, near.opset, near.name, {from}, {to}, {}, Device::kOpenCl});
  }

  Graph& graph_;
  const Target& target_;
  std::map<ValueId, ValueId> images_;  // By the value in a buffer.
};

}  // namespace

absl::Status UseImages(Graph& graph, const Target& target) {
  ImagePlacer placer(graph, target);
  for (Node& node : std::exchange(graph.nodes, {}))
    RAGTIME_RETURN_IF_ERROR(placer.Visit(std::move(node)));
  DropDead(graph);
  return Validate(graph, target);
}

}  // namespace ragtime

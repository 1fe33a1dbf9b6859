// A value that a node on the device reads or writes gets a device copy. An Upload fills the device
// copy of a value that the CPU computes, and a Download defines a value that the device computes.
// Nodes on the device read device copies, so a Download is dead unless the CPU needs its value.

#include <algorithm>
#include <map>
#include <set>

#include "engine/framework/fused.h"
#include "engine/framework/on_device.h"
#include "engine/operators/registry.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

class Placer {
 public:
  Placer(Graph& graph, const Target& target) : graph_(graph), target_(target) {
    FindInputsOfProducts();
  }

  void Visit(Node node) {
    const std::unique_ptr<Operator> op = IsWanted(node) ? MakeOnDevice(node) : nullptr;
    if (op == nullptr) {
      if (IsTransposeOfActivation(node)) transposes_on_cpu_[node.outputs[0]] = node;
      graph_.nodes.push_back(std::move(node));
      return;
    }

    node.device = Device::kOpenCl;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      ValueId& input = node.inputs[i];
      if (!IsActivation(input)) continue;
      const bool needs_own_copy = NeedsFloats(*op, i) && target_.precision != DType::kFloat32;
      input = needs_own_copy ? FloatCopyOf(input, node) : DeviceCopyOf(input, node);
    }

    const ValueId output = node.outputs[0];
    if (!IsActivation(output)) {
      graph_.nodes.push_back(std::move(node));
      return;
    }
    node.outputs[0] = AddDeviceCopy(output);
    computed_on_device_.insert(output);
    graph_.nodes.push_back(node);
    AddTransfer("ragtime.Download", node.outputs[0], output, node);
  }

 private:
  static bool IsProduct(const Node& node) { return node.IsOneOf("ragtime.Conv ragtime.Linear"); }

  // Products are worth a copy, and an embedding that leads to one saves the copy of its vectors.
  // Any other node goes to the device only to be where its input is.
  bool IsWanted(const Node& node) const {
    const auto is_there = [&](ValueId id) { return computed_on_device_.contains(id); };
    const bool embeds = node.op == "Gather" && graph_.info(node.inputs[0]).is_constant();
    return IsProduct(node) || (embeds && lead_to_products_.contains(node.outputs[0])) ||
           std::ranges::any_of(node.inputs, is_there);
  }

  // Follows the products' inputs back through the nodes that the device has. A value that a kernel
  // needs in FP32 comes from the CPU, so the way ends there.
  void FindInputsOfProducts() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (!IsProduct(*node) && !lead_to_products_.contains(node->outputs[0])) continue;
      const std::unique_ptr<Operator> op = MakeOnDevice(*node);
      for (int i = 0; op != nullptr && i < std::ssize(node->inputs); ++i) {
        if (IsActivation(node->inputs[i]) && !NeedsFloats(*op, i))
          lead_to_products_.insert(node->inputs[i]);
      }
    }
  }

  // An operator that touches no elements is the CPU's own, and so is not an OnDevice.
  static bool NeedsFloats(const Operator& op, int input) {
    const auto* on_device = dynamic_cast<const OnDevice*>(&op);
    return on_device != nullptr && on_device->NeedsFloats(input);
  }

  // Returns null if the device cannot run the node.
  std::unique_ptr<Operator> MakeOnDevice(Node node) const {
    const auto has_rank = [&](ValueId id) { return id == kNoValue || graph_.info(id).has_rank; };
    if (!std::ranges::all_of(node.inputs, has_rank) || target_.HasPlugin(node.op)) return nullptr;
    node.device = Device::kOpenCl;
    return MakeOperator(graph_, node, target_).value_or(nullptr);
  }

  bool IsActivation(ValueId id) const {
    return id != kNoValue && graph_.info(id).dtype == DType::kFloat32 &&
           !graph_.info(id).is_constant();
  }

  bool IsTransposeOfActivation(const Node& node) const {
    return node.op == "Transpose" && !target_.HasPlugin(node.op) && IsActivation(node.inputs[0]) &&
           graph_.info(node.inputs[0]).has_rank;
  }

  // Makes the copy if there is none yet. `reader` is the node that needs it.
  ValueId DeviceCopyOf(ValueId id, const Node& reader) {
    if (device_copies_.contains(id)) return device_copies_[id];
    const ValueId copy = AddDeviceCopy(id);
    if (!transposes_on_cpu_.contains(id)) {
      AddTransfer("ragtime.Upload", id, copy, reader);
      return copy;
    }
    // The upload is as large either way, and a device transposes an image much faster.
    Node transpose = transposes_on_cpu_[id];
    transpose.device = Device::kOpenCl;
    transpose.inputs[0] = DeviceCopyOf(transpose.inputs[0], reader);
    transpose.outputs[0] = copy;
    graph_.nodes.push_back(std::move(transpose));
    return copy;
  }

  // A copy in FP32, on a device that stores other values in FP16.
  ValueId FloatCopyOf(ValueId id, const Node& reader) {
    if (float_copies_.contains(id)) return float_copies_[id];
    const ValueId copy = graph_.AddValue(graph_.values[id].name + "/opencl/fp32");
    AddTransfer("ragtime.Upload", id, copy, reader, {{"floats", int64_t{1}}});
    float_copies_[id] = copy;
    return copy;
  }

  ValueId AddDeviceCopy(ValueId id) {
    const ValueId copy = graph_.AddValue(graph_.values[id].name + "/opencl");
    device_copies_[id] = copy;
    return copy;
  }

  void AddTransfer(const char* op, ValueId from, ValueId to, const Node& near,
                   Attributes attributes = {}) {
    graph_.nodes.push_back(
        {op, near.opset, near.name, {from}, {to}, std::move(attributes), Device::kOpenCl});
  }

  Graph& graph_;
  const Target& target_;
  // The keys of all five are values on the CPU.
  std::map<ValueId, ValueId> device_copies_;
  std::map<ValueId, ValueId> float_copies_;
  std::map<ValueId, Node> transposes_on_cpu_;
  std::set<ValueId> computed_on_device_;
  std::set<ValueId> lead_to_products_;
};

// Puts first whatever needs nothing from the device, uploads included. The device's kernels then
// follow each other with no copy between them, and never wait for the CPU.
void UploadFirst(Graph& graph) {
  std::set<ValueId> late;
  const auto is_late = [&](ValueId id) { return late.contains(id); };
  for (const Node& node : graph.nodes) {
    const bool is_kernel = node.device != Device::kCpu && node.op != "ragtime.Upload";
    if (is_kernel || std::ranges::any_of(node.inputs, is_late))
      late.insert(node.outputs.begin(), node.outputs.end());
  }
  std::stable_partition(graph.nodes.begin(), graph.nodes.end(),
                        [&](const Node& node) { return !is_late(node.outputs[0]); });
}

}  // namespace

absl::Status Place(Graph& graph, const Target& target) {
  Placer placer(graph, target);
  for (Node& node : std::exchange(graph.nodes, {})) placer.Visit(std::move(node));
  DropDead(graph);
  UploadFirst(graph);
  return Validate(graph, target);
}

}  // namespace ragtime

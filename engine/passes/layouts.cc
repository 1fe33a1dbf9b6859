#include "engine/passes/layouts.h"

#include "base/status.h"
#include "engine/framework/batched_operator.h"

namespace ragtime {

absl::Status LayoutChecker::CheckInputs(const Node& node, const Operator& op) const {
  const auto* rebatch = dynamic_cast<const RebatchOp*>(&op);
  ValueId first = kNoValue;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const ValueId id = node.inputs[i];
    if (id == kNoValue) continue;
    const BatchLayoutId layout = graph_.info(id).layout;
    if (rebatch != nullptr) {
      const bool nested = layout >= kFirstNested;
      if (nested == (rebatch->nested_input() == i)) continue;
      return Invalid("{}, but {}", Describe(id),
                     nested ? "sequences nest only one level deep" : "must come from a ToSequence");
    }
    if (layout == kNoLayout || op.IsSharedBySequences(i)) continue;
    if (first == kNoValue) first = id;
    if (layout != graph_.info(first).layout) {
      return Invalid("{}, but {}; ToSequenceLike gives one value the layout of another",
                     Describe(first), Describe(id));
    }
  }
  return absl::OkStatus();
}

void LayoutChecker::NoteOutputs(const Node& node) {
  const BatchLayoutId layout = graph_.info(node.outputs[0]).layout;
  if (!origins_.contains(layout)) origins_[layout] = node.Label();
}

absl::Status LayoutChecker::CheckOutputs() const {
  for (const Graph::Output& output : graph_.outputs) {
    if (graph_.info(output.value).layout < kFirstNested) continue;
    return Invalid("output {:?} must go through UnpackSequence: it has the layout of {}",
                   output.name, origins_.at(graph_.info(output.value).layout));
  }
  return absl::OkStatus();
}

std::string LayoutChecker::Describe(ValueId id) const {
  const Value& value = graph_.values[id];
  if (value.info.layout == kNoLayout) return fmt::format("{:?} has no layout", value.name);
  return fmt::format("{:?} has the layout of {}", value.name, origins_.at(value.info.layout));
}

}  // namespace ragtime

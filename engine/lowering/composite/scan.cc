// Expands Scan into a Loop. The Loop's body captures each scanned input, and gathers one slice of
// it in each iteration.

#include <algorithm>
#include <numeric>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

void Scan(Expansion& e) {
  NodeReader& node = e.reader();
  const auto given = node.Require<std::shared_ptr<const Graph>>("body");
  const auto scanned = node.Require<int64_t>("num_scan_inputs");
  if (given == nullptr) return;
  const int64_t own = std::ssize(given->inputs) - given->captures,
                states = own - std::max<int64_t>(scanned, 0);
  if (scanned < 1 || states < 0 || e.node().inputs.size() != given->inputs.size() ||
      e.node().outputs.size() != given->outputs.size() || std::ssize(given->outputs) < states) {
    e.Fail(Invalid("its inputs and outputs do not match its body's"));
    return;
  }
  const auto entry = [&](const char* name, size_t i) {
    const Shape list = node.Find<Shape>(name).value_or(Shape(i + 1, 0));
    if (i >= list.size()) e.Fail(Invalid("{} is too short", name));
    return i < list.size() ? list[i] : 0;
  };
  const auto reversed = [&](ValueId x, int64_t axis) {
    return e.Slice(x, axis, -1, -kMaxElements - 1, -1);
  };

  Graph body = *given;
  const ValueId iteration = body.AddValue("iteration");
  const ValueId condition = body.AddValue("condition");
  Node loop = {.op = "Loop", .inputs = e.node().inputs};
  std::vector<ValueId> counts;
  for (int64_t i = 0; i < scanned; ++i) {
    const int64_t axis = entry("scan_input_axes", i);
    ValueId& whole = loop.inputs[states + i];
    counts.push_back(e.Size(whole, axis));
    if (entry("scan_input_directions", i) != 0) whole = reversed(whole, axis);
    const ValueId slice = body.inputs[states + i].value;
    body.inputs[states + i].value = body.AddValue(body.values[slice].name);
    body.nodes.insert(body.nodes.begin(), {"Gather",
                                           Expansion::kOpset,
                                           e.node().name,
                                           {body.inputs[states + i].value, iteration},
                                           {slice},
                                           {{"axis", axis}}});
  }
  body.captures += scanned;
  body.inputs.insert(body.inputs.begin(), {{iteration}, {condition}});
  body.outputs.insert(body.outputs.begin(), {"going", condition});
  // The Loop runs for the longest input, so that a shorter one fails in its Gather.
  const ValueId trips = counts.size() == 1 ? counts[0] : e("Max", counts);
  loop.inputs.insert(loop.inputs.begin(), {trips, kNoValue});
  loop.attributes["body"] = std::make_shared<const Graph>(std::move(body));

  const std::vector<ValueId> outputs = e.Add(loop, e.node().outputs.size());
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    ValueId y = outputs[i];
    if (i >= states && entry("scan_output_directions", i - states) != 0) y = reversed(y, 0);
    if (const int64_t axis = i >= states ? entry("scan_output_axes", i - states) : 0; axis != 0) {
      Shape order(std::max(e.RankOf(y), 1));
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + e.AxisOf(y, axis));
      y = e.Transpose(y, order);
    }
    e.Output(y, i);
  }
}

constexpr Lowering kScanTable[] = {{"Scan", Scan, 0, ValueInfo::kMaxList, ValueInfo::kMaxList}};

}  // namespace

constexpr Lowerings kScanLowerings = kScanTable;

}  // namespace ragtime

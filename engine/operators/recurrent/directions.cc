#include "engine/operators/recurrent/directions.h"

namespace ragtime::ops {

Directions::Directions(NodeReader& node, CellOptions::Kind kind, bool peepholes)
    : batch_first(node.Flag("layout")) {
  node.Ignore("output_sequence");
  const int direction = node.Choice<int>("direction", {"forward", "reverse", "bidirectional"});
  reversed = direction == 2 ? std::vector{false, true} : std::vector{direction == 1};

  CellOptions options = {.kind = kind, .isa = node.isa(), .clip = node.Find<float>("clip")};
  options.is_projected = node.Flag(kProjectedInput);
  if (options.clip && !(*options.clip > 0)) node.Fail(Invalid("clip must be positive"));
  std::vector<std::string> activations = {"Tanh"};
  if (kind == CellOptions::kGru) {
    options.linear_before_reset = node.Flag("linear_before_reset");
    activations = {"Sigmoid", "Tanh"};
  } else if (kind == CellOptions::kLstm) {
    options.peepholes = peepholes;
    options.coupled = node.Flag("input_forget");
    activations = {"Sigmoid", "Tanh", "Tanh"};
  }
  for (std::vector<Activation>& own : ReadActivations(node, count(), activations))
    cells.emplace_back(options).activations = std::move(own);
}

Directions::Place Directions::Locate(Ints y, int64_t index, int64_t length, int direction) const {
  const int64_t steps = StepsIn(y), batch = BatchIn(y);
  const int64_t first = reversed[direction] ? length - 1 : 0;
  const int64_t sign = reversed[direction] ? -1 : 1;
  if (batch_first) {
    const int64_t in_x = index * steps + first;
    return {in_x, sign, in_x * count() + direction, sign * count(), index * count() + direction};
  }
  const int64_t in_states = direction * batch + index;
  return {first * batch + index, sign * batch, first * count() * batch + in_states,
          sign * count() * batch, in_states};
}

}  // namespace ragtime::ops

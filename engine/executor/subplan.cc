#include "engine/executor/subplan.h"

#include <algorithm>

#include "engine/executor/run.h"

namespace ragtime {

// The plan's symbols are its own, so each of the node's goes in as a fresh one, and comes out only
// if that does.
std::vector<Fact> Subplan::Infer(Facts in) const {
  Symbols symbols;
  std::vector<std::pair<Dim, Dim>> inner_and_outer;
  std::vector<Fact> facts;
  for (const int input : inputs) {
    Fact& fact = facts.emplace_back(
        Fact{.dtype = in[input].dtype, .has_rank = in[input].has_rank, .shape = in[input].shape});
    for (Dim& size : fact.shape) {
      if (size.is_number()) continue;
      const auto known = std::ranges::find(inner_and_outer, size, &std::pair<Dim, Dim>::second);
      size = known != inner_and_outer.end()
                 ? known->first
                 : inner_and_outer.emplace_back(symbols.Fresh(size.sources()), size).first;
    }
  }
  const absl::StatusOr<std::vector<Fact>> followed = plan->Infer(facts, symbols);

  std::vector<Fact> outputs;
  for (const ValueId id : plan->outputs()) {
    const Fact& fact = followed.ok() ? (*followed)[outputs.size()] : plan->fact(id);
    outputs.push_back({.dtype = fact.dtype, .has_rank = fact.has_rank, .shape = fact.shape});
    for (Dim& size : outputs.back().shape) {
      const auto known = std::ranges::find(inner_and_outer, size, &std::pair<Dim, Dim>::first);
      if (!size.is_number())
        size = followed.ok() && known != inner_and_outer.end() ? known->second
                                                               : Dim::Unknown(size.sources());
    }
  }
  return outputs;
}

std::vector<Ragged> Subplan::Run(Layout& layout, absl::Span<const int> items, Arena& arena,
                                 Parallel& parallel,
                                 absl::FunctionRef<const Tensor&(int, int)> input_of) const {
  Layout inner;
  for (const int item : items)
    inner.Add({.owner = layout.item(item).owner, .turns = layout.item(item).turns});
  ragtime::Run run(
      *plan, inner, arena,
      [&](int i, int input) -> const Tensor& { return input_of(items[i], inputs[input]); },
      /*packs=*/false);
  while (!run.done()) run.Step(parallel);

  std::vector<Ragged> outputs(plan->outputs().size(), Ragged(items.size()));
  for (int i = 0; i < inner.size(); ++i) {
    layout.FailUnlessOk(items[i], inner.status(i));
    for (int j = 0; inner.live(i) && j < std::ssize(outputs); ++j) outputs[j][i] = run.output(i, j);
  }
  return outputs;
}

}  // namespace ragtime

#include "engine/executor/subplan.h"

#include <algorithm>

#include "engine/executor/run.h"

namespace ragtime {

// The plan's symbols are its own, so each of the node's goes in as a fresh one, and comes out only
// if that does.
std::vector<ValueInfo> Subplan::Infer(ValueInfos in) const {
  Symbols symbols;
  std::vector<std::pair<Dim, Dim>> inner_and_outer;
  std::vector<ValueInfo> infos;
  for (const int input : inputs) {
    ValueInfo& info = infos.emplace_back(ValueInfo{
        .dtype = in[input].dtype, .has_rank = in[input].has_rank, .shape = in[input].shape});
    for (Dim& size : info.shape) {
      if (size.is_number()) continue;
      const auto known = std::ranges::find(inner_and_outer, size, &std::pair<Dim, Dim>::second);
      size = known != inner_and_outer.end()
                 ? known->first
                 : inner_and_outer.emplace_back(symbols.Fresh(size.sources()), size).first;
    }
  }
  const absl::StatusOr<std::vector<ValueInfo>> followed = plan->Infer(infos, symbols);

  std::vector<ValueInfo> outputs;
  for (const ValueId id : plan->outputs()) {
    const ValueInfo& info = followed.ok() ? (*followed)[outputs.size()] : plan->info(id);
    outputs.push_back({.dtype = info.dtype, .has_rank = info.has_rank, .shape = info.shape});
    for (Dim& size : outputs.back().shape) {
      const auto known = std::ranges::find(inner_and_outer, size, &std::pair<Dim, Dim>::first);
      if (!size.is_number())
        size = followed.ok() && known != inner_and_outer.end() ? known->second
                                                               : Dim::Unknown(size.sources());
    }
  }
  return outputs;
}

std::vector<Ragged> Subplan::Run(BatchLayout& layout, absl::Span<const int> items, Arena& arena,
                                 Parallel& parallel,
                                 absl::FunctionRef<const Tensor&(int, int)> input_of,
                                 absl::Span<const Needs> needs) const {
  BatchLayout inner;
  std::vector<Needs> inner_needs;
  for (const int item : items) {
    inner.Add(layout.item(item).Inner());
    if (!needs.empty()) inner_needs.push_back(needs[item]);
  }
  ragtime::Run run(
      *plan, inner, arena,
      [&](int i, int input) -> const Tensor& { return input_of(items[i], inputs[input]); },
      inner_needs, /*packs=*/false);
  while (!run.done()) {
    run.Step(parallel);
    if (!run.done()) parallel.Pause();
  }

  std::vector<Ragged> outputs(plan->outputs().size(), Ragged(items.size()));
  for (int i = 0; i < inner.size(); ++i) {
    layout.FailUnlessOk(items[i], inner.status(i));
    for (int j = 0; inner.live(i) && j < std::ssize(outputs); ++j) {
      const bool is_needed = needs.empty() || inner_needs[i][j].kind != Need::kNothing;
      outputs[j][i] = is_needed
                          ? run.output(i, j)
                          : Tensor(plan->info(plan->outputs()[j]).dtype, {0}, Buffer::Adopt(""));
    }
  }
  return outputs;
}

}  // namespace ragtime

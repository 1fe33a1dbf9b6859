#include "engine/inspect/outline.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {
namespace {

// In quotes, if it could be taken for anything but a name.
std::string Printable(const std::string& name) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_./:-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return std::ranges::all_of(name, plain) ? name : fmt::format("{:?}", name);
}

// Every value's fact for one sequence. Other open axes get the `others`.
absl::StatusOr<std::vector<Fact>> Follow(const Model& model, const Dim& length, const Dim& others,
                                         Symbols symbols) {
  std::vector<Fact> inputs;
  for (const Port& port : model.signature().inputs) {
    Fact& fact = inputs.emplace_back(Fact{.dtype = port.dtype, .has_rank = port.has_rank});
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      fact.shape.push_back(port.shape[axis] != Port::kDynamic ? Dim(port.shape[axis])
                           : axis == port.batch_axis          ? Dim(1)
                           : axis == port.sequence_axis       ? (port.is_past ? Dim(0) : length)
                           : others.is_number()               ? others
                                                              : symbols.Fresh(Dim::kOtherAxis));
    }
  }
  return model.plan().InferValues(inputs, symbols);
}

// The same or, if the model takes no such sequence, for any request.
std::vector<Fact> FactsFor(const Model& model, const Dim& length, const Dim& others,
                           const Symbols& symbols) {
  const Plan& plan = model.plan();
  absl::StatusOr<std::vector<Fact>> facts = Follow(model, length, others, symbols);
  if (facts.ok()) return *std::move(facts);
  std::vector<Fact> general;
  general.reserve(plan.value_count());
  for (ValueId id = 0; id < plan.value_count(); ++id) general.push_back(plan.fact(id));
  return general;
}

// That of a paragraph or, if that is too short for the model, of a second of sound.
int64_t SampleLength(const Model& model) {
  const int64_t text = std::min<int64_t>(model.signature().max_length.value_or(128), 128);
  return Follow(model, text, text, {}).ok() || !Follow(model, 16000, text, {}).ok() ? text : 16000;
}

// Symbols soon lose track of a length, as when it cuts a table of positions. So a size is called T
// if it equals the length for two lengths.
class Types {
 public:
  Types(const Model& model, int64_t length) : lengths_{length, (length + 1) / 2} {
    Symbols symbols;
    const Dim steps = symbols.Fresh(Dim::kSequence);
    symbolic_ = FactsFor(model, steps, Dim::Unknown(), symbols);
    for (const int i : {0, 1}) probed_[i] = FactsFor(model, lengths_[i], Dim::Unknown(), symbols);
  }

  std::string Of(ValueId id) const {
    const Fact& fact = symbolic_[id];
    if (!fact.has_rank) return fact.ToString();
    std::vector<std::string> sizes;
    for (int axis = 0; axis < fact.rank(); ++axis) {
      const auto is = [&](int64_t times) {
        const auto holds = [&](int i) {
          return probed_[i][id].rank() == fact.rank() &&
                 probed_[i][id].shape[axis] == Dim(times) * lengths_[i];
        };
        return times > 0 && holds(0) && holds(1);
      };
      const Dim& size = fact.shape[axis];
      const int64_t times =
          axis < probed_[0][id].rank() ? probed_[0][id].shape[axis].number() / lengths_[0] : 0;
      sizes.push_back(size.is_number() ? size.ToString()
                      : !is(times)     ? "?"
                      : times == 1     ? "T"
                                       : fmt::format("{}*T", times));
    }
    return fmt::format("{} [{}]", DTypeName(fact.dtype), absl::StrJoin(sizes, ", "));
  }

  // Whether a value's last `rank` axes differ from one sequence to the next.
  bool RowsVary(ValueId id, int rank) const {
    const DimSpan shape = symbolic_[id].shape;
    return !std::ranges::all_of(shape.last(std::min<size_t>(rank, shape.size())), &Dim::is_number);
  }

 private:
  const std::array<int64_t, 2> lengths_;
  std::vector<Fact> symbolic_;
  std::array<std::vector<Fact>, 2> probed_;
};

FactList Select(const std::vector<Fact>& facts, const std::vector<ValueId>& ids) {
  FactList selected;
  for (const ValueId id : ids) selected.push_back(id == kNoValue ? Fact() : facts[id]);
  return selected;
}

}  // namespace

Outline::Outline(const Model& model) : sample_length(SampleLength(model)) {
  const Plan& plan = model.plan();
  const Types types(model, sample_length);
  std::vector<Fact> sample = FactsFor(model, sample_length, sample_length, {});
  for (Fact& fact : sample) {
    std::ranges::replace_if(fact.shape, std::not_fn(&Dim::is_number), sample_length);
  }

  // A value that is an output goes by the output's name.
  std::map<std::string, std::string> renamed;
  for (size_t i = 0; i < plan.outputs().size(); ++i) {
    const ValueId id = plan.outputs()[i];
    const bool computed =
        plan.constant(id) == nullptr && std::ranges::count(plan.inputs(), id) == 0;
    if (computed) renamed.try_emplace(plan.name(id), model.signature().outputs[i].name);
  }
  const auto show = [&](const std::string& name) {
    return Printable(renamed.contains(name) ? renamed[name] : name);
  };
  for (const ValueId id : plan.inputs()) inputs.push_back({show(plan.name(id)), types.Of(id)});
  for (const ValueId id : plan.outputs()) outputs.push_back(show(plan.name(id)));

  std::map<LayoutId, std::string> layouts = {{kNoLayout, "none"}, {kInputsLayout, "inputs"}};
  for (const Plan::Step& planned : plan.steps()) {
    Step& step =
        steps.emplace_back(Step{.op = planned.op,
                                .device = planned.device == Device::kCpu ? "cpu" : "opencl",
                                .way = planned.way});
    // Such rows join only those of equally long sequences.
    const auto varies = [&](ValueId id) {
      return id != kNoValue && types.RowsVary(id, planned.row_rank);
    };
    if (std::ranges::any_of(planned.inputs, varies)) step.way = Way::kPerItem;
    std::ranges::transform(planned.input_names, std::back_inserter(step.inputs), show);
    while (!step.inputs.empty() && step.inputs.back().empty()) step.inputs.pop_back();
    for (const ValueId id : planned.outputs)
      step.outputs.push_back({show(plan.name(id)), types.Of(id)});
    step.layout = layouts.try_emplace(plan.fact(planned.outputs[0]).layout, step.outputs[0].name)
                      .first->second;

    const FactList in = Select(sample, planned.inputs);
    const FactList out = Select(sample, planned.outputs);
    const Operator& op = *planned.kernel;
    const Work work = std::ranges::all_of(in, &Fact::has_rank) ? op.Describe(in, out) : Work();
    step.kernel = op.Aliases() ? "none" : work.kernel.empty() ? "C++" : work.kernel;
    const bool only_moves = op.Moves(0) || step.kernel == "copy" || planned.way == Way::kCrossing;
    const Dim operations = work.multiply_adds != 0 ? work.multiply_adds * 2
                           : only_moves            ? 0
                                                   : Product(out[0].shape);
    step.operations = static_cast<double>(operations.number());
  }
}

std::string_view WayName(Way way) {
  return way == Way::kPerItem ? "per item" : way == Way::kRowWise ? "row-wise" : "layout-aware";
}

}  // namespace ragtime

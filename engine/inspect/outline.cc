#include "engine/inspect/outline.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/tracing/trials.h"

namespace ragtime {
namespace {

// Quotes a name that has unusual characters.
std::string Printable(const std::string& name) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_./:-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return std::ranges::all_of(name, plain) ? name : fmt::format("{:?}", name);
}

// Infers every value for one sequence of this length. The other dynamic axes get the size `others`
// if that is a number, and new symbols if it is not.
absl::StatusOr<std::vector<ValueInfo>> InferForSequence(const Model& model, const Dim& length,
                                                        const Dim& others, Symbols symbols) {
  const std::vector<ValueInfo> inputs = InputInfos(model.signature(), [&](InputAxis at) -> Dim {
    const TensorSpec& spec = model.signature().inputs[at.input];
    if (at.axis == spec.batch_axis) return 1;
    if (at.axis == spec.sequence_axis) return spec.is_past ? Dim(0) : length;
    return others.is_number() ? others : symbols.Fresh(Dim::kOtherAxis);
  });
  return model.plan().InferValues(inputs, symbols);
}

// Does the same, but falls back to what holds for any request if the model refuses that sequence.
std::vector<ValueInfo> InfosFor(const Model& model, const Dim& length, const Dim& others,
                                const Symbols& symbols) {
  const Plan& plan = model.plan();
  absl::StatusOr<std::vector<ValueInfo>> infos = InferForSequence(model, length, others, symbols);
  if (infos.ok()) return *std::move(infos);
  std::vector<ValueInfo> general;
  general.reserve(plan.value_count());
  for (ValueId id = 0; id < plan.value_count(); ++id) general.push_back(plan.info(id));
  return general;
}

// Returns the length of a paragraph of text or, if the model needs more, of a second of audio.
int64_t SampleLength(const Model& model) {
  const int64_t text = std::min<int64_t>(model.signature().max_length.value_or(128), 128);
  return InferForSequence(model, text, text, {}).ok() ||
                 !InferForSequence(model, 16000, text, {}).ok()
             ? text
             : 16000;
}

// Prints the types and shapes of values. Symbols soon lose track of the length, as when it is used
// to slice a table of positions. So this tries two actual lengths, and calls a size T if it equals
// the length both times.
class TypePrinter {
 public:
  TypePrinter(const Model& model, int64_t length) : lengths_{length, (length + 1) / 2} {
    Symbols symbols;
    const Dim steps = symbols.Fresh(Dim::kSequence);
    symbolic_ = InfosFor(model, steps, Dim::Unknown(), symbols);
    for (const int i : {0, 1}) probed_[i] = InfosFor(model, lengths_[i], Dim::Unknown(), symbols);
  }

  std::string Of(ValueId id) const {
    const ValueInfo& info = symbolic_[id];
    if (!info.has_rank) return info.ToString();
    std::vector<std::string> sizes;
    for (int axis = 0; axis < info.rank(); ++axis) {
      const auto is = [&](int64_t times) {
        const auto holds = [&](int i) {
          return probed_[i][id].rank() == info.rank() &&
                 probed_[i][id].shape[axis] == Dim(times) * lengths_[i];
        };
        return times > 0 && holds(0) && holds(1);
      };
      const Dim& size = info.shape[axis];
      const int64_t times =
          axis < probed_[0][id].rank() ? probed_[0][id].shape[axis].number() / lengths_[0] : 0;
      sizes.push_back(size.is_number() ? size.ToString()
                      : !is(times)     ? "?"
                      : times == 1     ? "T"
                                       : fmt::format("{}*T", times));
    }
    return fmt::format("{} [{}]", DTypeName(info.dtype), absl::StrJoin(sizes, ", "));
  }

  // Whether a value's last `rank` axes differ from one sequence to the next.
  bool RowsVary(ValueId id, int rank) const {
    const DimSpan shape = symbolic_[id].shape;
    return !std::ranges::all_of(shape.last(std::min<size_t>(rank, shape.size())), &Dim::is_number);
  }

 private:
  const std::array<int64_t, 2> lengths_;
  std::vector<ValueInfo> symbolic_;
  std::array<std::vector<ValueInfo>, 2> probed_;
};

ValueInfoList Select(const std::vector<ValueInfo>& infos, const std::vector<ValueId>& ids) {
  ValueInfoList selected;
  for (const ValueId id : ids) selected.push_back(id == kNoValue ? ValueInfo() : infos[id]);
  return selected;
}

}  // namespace

Outline::Outline(const Model& model) : sample_length(SampleLength(model)) {
  const Plan& plan = model.plan();
  const TypePrinter types(model, sample_length);
  std::vector<ValueInfo> sample = InfosFor(model, sample_length, sample_length, {});
  for (ValueInfo& info : sample) {
    std::ranges::replace_if(info.shape, std::not_fn(&Dim::is_number), sample_length);
  }

  // A value that is an output is shown under the output's name.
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

  std::map<BatchLayoutId, std::string> layouts = {{kNoLayout, "none"}, {kInputsLayout, "inputs"}};
  for (const Plan::Step& planned : plan.steps()) {
    Step& step =
        steps.emplace_back(Step{.op = planned.op,
                                .device = planned.device == Device::kCpu ? "cpu" : "opencl",
                                .batch_mode = planned.batch_mode});
    // Rows whose shape depends on the length can be batched only with equally long sequences.
    const auto varies = [&](ValueId id) {
      return id != kNoValue && types.RowsVary(id, planned.row_rank);
    };
    if (std::ranges::any_of(planned.inputs, varies)) step.batch_mode = BatchMode::kPerItem;
    std::ranges::transform(planned.input_names, std::back_inserter(step.inputs), show);
    while (!step.inputs.empty() && step.inputs.back().empty()) step.inputs.pop_back();
    for (const ValueId id : planned.outputs)
      step.outputs.push_back({show(plan.name(id)), types.Of(id)});
    step.layout = layouts.try_emplace(plan.info(planned.outputs[0]).layout, step.outputs[0].name)
                      .first->second;

    const ValueInfoList in = Select(sample, planned.inputs);
    const ValueInfoList out = Select(sample, planned.outputs);
    const Operator& op = *planned.kernel;
    const KernelInfo kernel_info =
        std::ranges::all_of(in, &ValueInfo::has_rank) ? op.Describe(in, out) : KernelInfo();
    step.kernel = op.Aliases() ? "none" : kernel_info.kernel.empty() ? "C++" : kernel_info.kernel;
    const bool only_moves = op.ForwardsElements(0) || step.kernel == "copy" ||
                            planned.batch_mode == BatchMode::kRebatch;
    const Dim operations = kernel_info.multiply_adds != 0 ? kernel_info.multiply_adds * 2
                           : only_moves                   ? 0
                                                          : NumElements(out[0].shape);
    step.operations = static_cast<double>(operations.number());
  }
}

std::string_view BatchModeName(BatchMode batch_mode) {
  return batch_mode == BatchMode::kPerItem   ? "per item"
         : batch_mode == BatchMode::kRowWise ? "row-wise"
                                             : "layout-aware";
}

}  // namespace ragtime

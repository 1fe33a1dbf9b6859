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

// What is known about each value for one sequence. Other open axes get the `others`.
absl::StatusOr<std::vector<ValueInfo>> Follow(const Model& model, const Dim& length,
                                              const Dim& others, Symbols symbols) {
  std::vector<ValueInfo> inputs;
  for (const TensorSpec& spec : model.signature().inputs) {
    ValueInfo& info =
        inputs.emplace_back(ValueInfo{.dtype = spec.dtype, .has_rank = spec.has_rank});
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      info.shape.push_back(spec.shape[axis] != TensorSpec::kDynamic ? Dim(spec.shape[axis])
                           : axis == spec.batch_axis                ? Dim(1)
                           : axis == spec.sequence_axis ? (spec.is_past ? Dim(0) : length)
                           : others.is_number()         ? others
                                                        : symbols.Fresh(Dim::kOtherAxis));
    }
  }
  return model.plan().InferValues(inputs, symbols);
}

// The same or, if the model takes no such sequence, for any request.
std::vector<ValueInfo> InfosFor(const Model& model, const Dim& length, const Dim& others,
                                const Symbols& symbols) {
  const Plan& plan = model.plan();
  absl::StatusOr<std::vector<ValueInfo>> infos = Follow(model, length, others, symbols);
  if (infos.ok()) return *std::move(infos);
  std::vector<ValueInfo> general;
  general.reserve(plan.value_count());
  for (ValueId id = 0; id < plan.value_count(); ++id) general.push_back(plan.info(id));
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
  const Types types(model, sample_length);
  std::vector<ValueInfo> sample = InfosFor(model, sample_length, sample_length, {});
  for (ValueInfo& info : sample) {
    std::ranges::replace_if(info.shape, std::not_fn(&Dim::is_number), sample_length);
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

  std::map<BatchLayoutId, std::string> layouts = {{kNoLayout, "none"}, {kInputsLayout, "inputs"}};
  for (const Plan::Step& planned : plan.steps()) {
    Step& step =
        steps.emplace_back(Step{.op = planned.op,
                                .device = planned.device == Device::kCpu ? "cpu" : "opencl",
                                .batch_mode = planned.batch_mode});
    // Such rows join only those of equally long sequences.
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
    const KernelInfo work =
        std::ranges::all_of(in, &ValueInfo::has_rank) ? op.Describe(in, out) : KernelInfo();
    step.kernel = op.Aliases() ? "none" : work.kernel.empty() ? "C++" : work.kernel;
    const bool only_moves = op.ForwardsElements(0) || step.kernel == "copy" ||
                            planned.batch_mode == BatchMode::kRebatch;
    const Dim operations = work.multiply_adds != 0 ? work.multiply_adds * 2
                           : only_moves            ? 0
                                                   : NumElements(out[0].shape);
    step.operations = static_cast<double>(operations.number());
  }
}

std::string_view WayName(BatchMode batch_mode) {
  return batch_mode == BatchMode::kPerItem   ? "per item"
         : batch_mode == BatchMode::kRowWise ? "row-wise"
                                             : "layout-aware";
}

}  // namespace ragtime

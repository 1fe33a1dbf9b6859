#include "engine/axes/probes.h"

#include <algorithm>
#include <cmath>

#include "engine/axes/operator_inputs.h"
#include "engine/framework/evaluate.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

enum Sample { kZero, kOne, kNegative };
using Numbers = std::array<double, Probe::kSamples>;

Tensor Scalar(DType dtype, double value) { return *PaddingScalar(dtype, value); }

Numbers NumbersIn(const Probe& probe) {
  Numbers numbers;
  std::ranges::transform(probe.values, numbers.begin(),
                         [](const Tensor& scalar) { return scalar.DoubleAt(0); });
  return numbers;
}

Probe Uniform(const Tensor& scalar) { return {.values = {scalar, scalar, scalar}}; }

// A constant of one element is its own probe.
std::optional<Probe> ProbeOf(const TracedValue& value) {
  if (value.info.is_constant() && value.info.tensor->size() == 1) {
    return Uniform(value.info.tensor->Reshaped({}));
  }
  return value.probe;
}

bool ProbesAnInput(const TracedValue& value) { return value.probe && value.probe->input; }

// Scores that are lowered by this much get next to no weight from a softmax.
constexpr double kLeastPenalty = 10;

// Records that a function of the input, with these samples, is added to other data.
void NoteBias(int input, const Numbers& bias, AxisFlow& flow) {
  MaskUse use = {.hides_scores = true};
  if (bias[kOne] - bias[kZero] >= kLeastPenalty) {
    use.hidden = MaskUse::kZeros;
  } else if (bias[kZero] - bias[kOne] >= kLeastPenalty) {
    use.hidden = MaskUse::kOnes;
  } else if (bias[kZero] - bias[kNegative] >= kLeastPenalty) {
    use.hidden = MaskUse::kNegatives;
  } else {
    return;
  }
  constexpr double kUsualPenalty = 1000;
  use.is_unmistakable = std::abs(bias[kOne] - bias[kZero]) >= kUsualPenalty;
  // A use that hides scores replaces an earlier one that only zeroes values.
  const auto [known, is_new] = flow.mask_uses.try_emplace(input, use);
  if (!is_new && !known->second.hides_scores) known->second = use;
}

// Records that other data is multiplied by a function of the input, with these samples.
void NoteFactor(int input, const Numbers& factor, AxisFlow& flow) {
  constexpr double kNextToNothing = 1e-6;
  const bool clears_zeros = std::abs(factor[kZero]) < kNextToNothing;
  if (clears_zeros == (std::abs(factor[kOne]) < kNextToNothing)) return;
  flow.mask_uses.try_emplace(input, MaskUse{clears_zeros ? MaskUse::kZeros : MaskUse::kOnes});
}

// A Where that chooses between data and a constant acts as a bias if the constant is very negative,
// and as a factor otherwise.
void NoteWhere(const std::vector<TracedValue>& in, AxisFlow& flow) {
  const bool data_if_true = in[1].depends_on_data;
  const TracedValue& other = in[data_if_true ? 2 : 1];
  const std::optional<Probe> filler = ProbeOf(other);
  if (other.depends_on_data || !filler) return;
  const double filled = filler->values[0].DoubleAt(0);
  const bool is_penalty = filled <= -kLeastPenalty;
  Numbers effect = NumbersIn(*in[0].probe);
  for (double& each : effect) {
    const bool keeps = (each != 0) == data_if_true;
    each = is_penalty ? (keeps ? 0 : filled) : (keeps ? 1 : filled);
  }
  if (is_penalty) {
    NoteBias(*in[0].probe->input, effect, flow);
  } else {
    NoteFactor(*in[0].probe->input, effect, flow);
  }
}

// Records what operand `i`, which has a probe, does to the step's other operands.
void NoteUse(const std::string& op, const std::vector<TracedValue>& in, size_t i, AxisFlow& flow) {
  const int input = *in[i].probe->input;
  Numbers numbers = NumbersIn(*in[i].probe);
  if (op == "Sub" && i == 1) {
    std::ranges::transform(numbers, numbers.begin(), std::negate());
    NoteBias(input, numbers, flow);
  } else if (op == "Add" || (op == "ragtime.Attention" && i == AttentionInput::kMask)) {
    NoteBias(input, numbers, flow);
  } else if (op == "Mul") {
    NoteFactor(input, numbers, flow);
  } else if (op == "Where" && i == 0) {
    NoteWhere(in, flow);
  } else if ((op == "GRU" || op == "LSTM" || op == "RNN") && i == RecurrentInput::kSequenceLens) {
    flow.possible_lengths.insert(input);
  }
}

// An operand such as a causal mask depends on no input, but has no probe because its elements
// differ. This returns a stand-in for it: the value that lets the probed operand through unchanged.
Tensor Neutral(const Node& node, const std::vector<TracedValue>& in, size_t i) {
  const bool is_one =
      node.op == "Where" ? i == 0 && ProbesAnInput(in[1]) : node.IsOneOf("And Div Mul");
  return Scalar(in[i].info.dtype, is_one ? 1 : 0);
}

// Runs the step's operator on each sample of its operands' probes.
std::optional<Probe> Compute(const Node& node, const Plan::Step& step,
                             const std::vector<TracedValue>& in, std::optional<int> input) {
  std::vector<Probe> operands;
  for (size_t i = 0; i < in.size(); ++i) {
    std::optional<Probe> probe = in[i].info.present() ? ProbeOf(in[i]) : Probe();
    if (!probe && !input) return std::nullopt;
    operands.push_back(probe ? *std::move(probe) : Uniform(Neutral(node, in, i)));
  }
  Probe result = {.input = input};
  for (int sample = 0; sample < Probe::kSamples; ++sample) {
    std::vector<const Tensor*> scalars;
    scalars.reserve(operands.size());
    for (const Probe& operand : operands) {
      scalars.push_back(operand.values[sample].present() ? &operand.values[sample] : nullptr);
    }
    constexpr int64_t kMostBytes = 1 << 16;
    const auto outputs = Evaluate(*step.kernel, scalars, /*output_count=*/1, kMostBytes);
    if (!outputs.ok() || (*outputs)[0].size() != 1) return std::nullopt;
    result.values[sample] = (*outputs)[0];
  }
  return result;
}

}  // namespace

Probe StartProbe(int input, DType dtype) {
  // Only a floating-point mask can be an additive one.
  const double very_negative = (kFloats | kHalves).Has(dtype) ? -10'000 : 0;
  return {input, {Scalar(dtype, 0), Scalar(dtype, 1), Scalar(dtype, very_negative)}};
}

void FollowProbes(const Plan::Step& step, const std::vector<TracedValue>& in,
                  std::vector<TracedValue>& out, AxisFlow& flow) {
  const Node node = {.op = step.op, .attributes = step.attributes};
  if (node.op == "ConstantOfShape") {
    out[0].probe = Uniform(node.Get("value", Tensor::Of<float>({}, {0})).Reshaped({}));
    return;
  }
  const auto source = std::ranges::find_if(in, ProbesAnInput);
  const std::optional<int> input = source != in.end() ? source->probe->input : std::nullopt;
  if (node.IsOneOf("Expand Flatten Gather GatherND Identity Pad Reshape Slice Squeeze Tile TopK "
                   "Transpose Unsqueeze ragtime.Download ragtime.FitMask ragtime.ToBuffer "
                   "ragtime.ToImage ragtime.Upload")) {
    out[0].probe = ProbeOf(in[0]);
    return;
  }
  const bool meets_data = std::ranges::any_of(in, [&](const TracedValue& x) {
    return x.depends_on_data && !(ProbesAnInput(x) && x.probe->input == input);
  });
  if (meets_data) {
    for (size_t i = 0; i < in.size(); ++i) {
      if (ProbesAnInput(in[i])) NoteUse(node.op, in, i, flow);
    }
    return;
  }
  if (step.on_device != nullptr) return;

  const bool compares = node.IsOneOf("Greater GreaterOrEqual Less LessOrEqual");
  const auto holds_positions = [](const TracedValue& x) { return !x.position_axes.empty(); };
  if (input && compares && std::ranges::any_of(in, holds_positions)) {
    flow.possible_lengths.insert(*input);
  } else if (input && node.IsOneOf("Concat ScatterND")) {
    out[0].probe = source->probe;
  } else if (compares || node.IsOneOf("Abs Add And Cast Clip Div Equal Log Max Min Mul Neg Not Or "
                                      "Relu Sub Where Xor")) {
    out[0].probe = Compute(node, step, in, input);
  }
}

}  // namespace ragtime

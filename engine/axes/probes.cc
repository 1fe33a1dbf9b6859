#include "engine/axes/probes.h"

#include <algorithm>
#include <cmath>

#include "engine/framework/evaluate.h"
#include "engine/tensor/half.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

enum Trial { kZero, kOne, kNegative };
using Numbers = std::array<double, Probe::kTrials>;

Tensor Scalar(DType dtype, double value) { return *PaddingScalar(dtype, value); }

double NumberIn(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return kHalves.Has(dtype) ? HalfValue(dtype, *tensor.data<uint16_t>()) : tensor.DoubleAt(0);
}

Numbers NumbersIn(const Probe& probe) {
  Numbers numbers;
  std::ranges::transform(probe.values, numbers.begin(), NumberIn);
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

bool IsOfAnInput(const TracedValue& value) { return value.probe && value.probe->input; }

// Scores that are lowered by this much get next to no weight from a softmax.
constexpr double kLeastPenalty = 10;

void NotePenalty(int input, const Numbers& bias, AxisFlow& flow) {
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
  // What it does to scores outranks what it does to other values.
  const auto [known, is_new] = flow.mask_uses.try_emplace(input, use);
  if (!is_new && !known->second.hides_scores) known->second = use;
}

void NoteFactor(int input, const Numbers& factor, AxisFlow& flow) {
  constexpr double kNextToNothing = 1e-6;
  const bool clears_zeros = std::abs(factor[kZero]) < kNextToNothing;
  if (clears_zeros == (std::abs(factor[kOne]) < kNextToNothing)) return;
  flow.mask_uses.try_emplace(input, MaskUse{clears_zeros ? MaskUse::kZeros : MaskUse::kOnes});
}

// A Where between data and a constant either hides scores or clears values.
void NoteChoice(const std::vector<TracedValue>& in, AxisFlow& flow) {
  const bool data_if_true = in[1].has_data;
  const TracedValue& other = in[data_if_true ? 2 : 1];
  const std::optional<Probe> filler = ProbeOf(other);
  if (other.has_data || !filler) return;
  const double filled = NumberIn(filler->values[0]);
  const bool is_penalty = filled <= -kLeastPenalty;
  Numbers effect = NumbersIn(*in[0].probe);
  for (double& each : effect) {
    const bool keeps = (each != 0) == data_if_true;
    each = is_penalty ? (keeps ? 0 : filled) : (keeps ? 1 : filled);
  }
  if (is_penalty) {
    NotePenalty(*in[0].probe->input, effect, flow);
  } else {
    NoteFactor(*in[0].probe->input, effect, flow);
  }
}

// The step has other data beside the probe of operand `i`.
void NoteUse(const std::string& op, const std::vector<TracedValue>& in, size_t i, AxisFlow& flow) {
  constexpr size_t kAttentionMask = 3;
  constexpr size_t kSequenceLengths = 4;
  const int input = *in[i].probe->input;
  Numbers numbers = NumbersIn(*in[i].probe);
  if (op == "Sub" && i == 1) {
    std::ranges::transform(numbers, numbers.begin(), std::negate());
    NotePenalty(input, numbers, flow);
  } else if (op == "Add" || (op == "ragtime.Attention" && i == kAttentionMask)) {
    NotePenalty(input, numbers, flow);
  } else if (op == "Mul") {
    NoteFactor(input, numbers, flow);
  } else if (op == "Where" && i == 0) {
    NoteChoice(in, flow);
  } else if ((op == "GRU" || op == "LSTM" || op == "RNN") && i == kSequenceLengths) {
    flow.counts.insert(input);
  }
}

// What stands in for an operand without data whose elements differ, such as a causal mask: the
// value that lets the probe through.
Tensor Neutral(const Node& node, const std::vector<TracedValue>& in, size_t i) {
  const bool is_one =
      node.op == "Where" ? i == 0 && IsOfAnInput(in[1]) : node.IsOneOf("And Div Mul");
  return Scalar(in[i].info.dtype, is_one ? 1 : 0);
}

std::optional<Probe> Compute(const Node& node, const Plan::Step& step,
                             const std::vector<TracedValue>& in, std::optional<int> input) {
  std::vector<Probe> operands;
  for (size_t i = 0; i < in.size(); ++i) {
    std::optional<Probe> probe = in[i].info.present() ? ProbeOf(in[i]) : Probe();
    if (!probe && !input) return std::nullopt;
    operands.push_back(probe ? *std::move(probe) : Uniform(Neutral(node, in, i)));
  }
  Probe result = {.input = input};
  for (int trial = 0; trial < Probe::kTrials; ++trial) {
    std::vector<const Tensor*> scalars;
    scalars.reserve(operands.size());
    for (const Probe& operand : operands) {
      scalars.push_back(operand.values[trial].present() ? &operand.values[trial] : nullptr);
    }
    constexpr int64_t kMostBytes = 1 << 16;
    const auto outputs = Evaluate(*step.kernel, scalars, /*output_count=*/1, kMostBytes);
    if (!outputs.ok() || (*outputs)[0].size() != 1) return std::nullopt;
    result.values[trial] = (*outputs)[0];
  }
  return result;
}

}  // namespace

Probe StartProbe(int input, DType dtype) {
  const double very_negative = (kFloats | kHalves).Has(dtype) ? -10'000 : 0;  // Only floats add.
  return {input, {Scalar(dtype, 0), Scalar(dtype, 1), Scalar(dtype, very_negative)}};
}

void FollowProbes(const Plan::Step& step, const std::vector<TracedValue>& in,
                  std::vector<TracedValue>& out, AxisFlow& flow) {
  const Node node = {.op = step.op, .attributes = step.attributes};
  if (node.op == "ConstantOfShape") {
    out[0].probe = Uniform(node.Get("value", Tensor::Of<float>({}, {0})).Reshaped({}));
    return;
  }
  const auto source = std::ranges::find_if(in, IsOfAnInput);
  const std::optional<int> input = source != in.end() ? source->probe->input : std::nullopt;
  if (node.IsOneOf("Expand Flatten Gather GatherND Identity Pad Reshape Slice Squeeze Tile TopK "
                   "Transpose Unsqueeze ragtime.Download ragtime.FitMask ragtime.Upload")) {
    out[0].probe = ProbeOf(in[0]);
    return;
  }
  const bool meets_data = std::ranges::any_of(in, [&](const TracedValue& x) {
    return x.has_data && !(IsOfAnInput(x) && x.probe->input == input);
  });
  if (meets_data) {
    for (size_t i = 0; i < in.size(); ++i) {
      if (IsOfAnInput(in[i])) NoteUse(node.op, in, i, flow);
    }
    return;
  }
  if (step.on_device != nullptr) return;

  const bool compares = node.IsOneOf("Greater GreaterOrEqual Less LessOrEqual");
  const auto is_numbered = [](const TracedValue& x) { return !x.numbered.empty(); };
  if (input && compares && std::ranges::any_of(in, is_numbered)) {
    flow.counts.insert(*input);
  } else if (input && node.IsOneOf("Concat ScatterND")) {
    out[0].probe = source->probe;
  } else if (compares || node.IsOneOf("Abs Add And Cast Clip Div Equal Log Max Min Mul Neg Not Or "
                                      "Relu Sub Where Xor")) {
    out[0].probe = Compute(node, step, in, input);
  }
}

}  // namespace ragtime

#include "engine/decoder/trial.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/decoder/context.h"
#include "engine/executor/run.h"

namespace ragtime {
namespace {

constexpr int64_t kTrialTokens = 3;
constexpr int64_t kTrialSourceLength = 2;

class TrialContext final : public Context {
 public:
  explicit TrialContext(const Decoder& decoder) : Context(decoder), decoder_(decoder) {}

  // Returns the logits of all the tokens. The first step has `first_step` of them.
  absl::StatusOr<std::vector<float>> Logits(int64_t first_step) && {
    Charge charge(decoder_.step->plan().target().weight_budget);
    RAGTIME_RETURN_IF_ERROR(charge.Resize(decoder_.BytesFor(kTrialTokens, kTrialSourceLength)));
    if (decoder_.needs_encoder()) RAGTIME_RETURN_IF_ERROR(MakeUpSource());
    std::vector<int32_t> tokens(std::min(kTrialTokens, decoder_.context_length));
    for (int64_t i = 0; i < std::ssize(tokens); ++i)
      tokens[i] = static_cast<int32_t>(decoder_.vocabulary_size * (i + 1) / (kTrialTokens + 2));
    for (int64_t most = first_step; past < std::ssize(tokens); most = decoder_.chunk_tokens) {
      const absl::Span<const int32_t> step = absl::MakeConstSpan(tokens).subspan(past, most);
      RAGTIME_ASSIGN_OR_RETURN(const Item item, StepItem(step, std::ssize(step)));
      RAGTIME_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunAlone(*decoder_.step, item));
      RAGTIME_RETURN_IF_ERROR(TakeStepOutputs(std::ssize(step), outputs));
    }
    return std::move(logits_);
  }

 private:
  // The rows come in order, since the trial has one thread.
  int32_t ReadLogits(int64_t /*row*/, const float* logits, int64_t count,
                     float* /*scratch*/) override {
    logits_.insert(logits_.end(), logits, logits + count);
    return 0;
  }

  absl::Status MakeUpSource() {
    const std::vector<float> zeros(kTrialSourceLength * decoder_.encoder_width);
    RAGTIME_RETURN_IF_ERROR(TakeEncoderStates(
        Tensor::Of<float>({1, kTrialSourceLength, decoder_.encoder_width}, zeros)));
    if (decoder_.cross == nullptr) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                             RunAlone(*decoder_.cross, CrossItem()));
    return TakeCrossOutputs(outputs);
  }

  absl::StatusOr<std::vector<Tensor>> RunAlone(const Model& model, const Item& item) {
    BatchLayout layout({{.decoding = this}});
    Arena arena = Arena().ChargingHeapTo(model.plan().target().weight_budget);
    Parallel serial;
    Run run(model.plan(), layout, arena,
            [&](int /*item*/, int input) -> const Tensor& { return item[input]; });
    while (!run.done()) run.Step(serial);
    RAGTIME_RETURN_IF_ERROR(layout.status(0));
    std::vector<Tensor> outputs(model.plan().outputs().size());
    for (int i = 0; i < std::ssize(outputs); ++i) outputs[i] = run.output(0, i);
    return outputs;
  }

  const Decoder& decoder_;
  std::vector<float> logits_;
};

}  // namespace

absl::StatusOr<CutResult> TryCutting(const Decoder& decoder) {
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<float> cut, TrialContext(decoder).Logits(1));
  if (decoder.chunk_tokens == 1) return CutResult::kSameBits;
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<float> whole,
                           TrialContext(decoder).Logits(kTrialTokens));
  if (cut == whole) return CutResult::kSameBits;
  // Rounding moves a logit by far less than this, even if it changes how a value is quantised.
  const auto [lowest, highest] = std::ranges::minmax(whole);
  const auto is_near = [most = (highest - lowest) / 50](float a, float b) {
    return !(std::abs(a - b) > most);
  };
  return std::ranges::equal(cut, whole, is_near) ? CutResult::kOtherBits : CutResult::kOtherAnswer;
}

}  // namespace ragtime

// Expands the window functions, STFT and CausalConvWithState.

#include <numbers>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// Outputs the sum of terms[k] * cos(k * angle), where the angle goes from 0 to 2 pi over the
// window.
void CosineWindow(Expansion& e, std::initializer_list<double> terms) {
  const ValueId steps = e.Cast(e.Iota(e.input(0)), DType::kFloat64);
  const ValueId period = e("Sub", {e.Cast(e.input(0), DType::kFloat64),
                                   e.Like(e.reader().Flag("periodic", true) ? 0 : 1, steps)});
  ValueId sum = kNoValue;
  for (double k = 0; const double term : terms) {
    const ValueId angles =
        e("Div", {e("Mul", {steps, e.Like(2 * std::numbers::pi * k, steps)}), period});
    ++k;
    sum = e.Plus(e("Mul", {e("Cos", {angles}), e.Like(term, steps)}), sum);
  }
  e.Output(e("Cast", {sum}, {{"to", e.reader().Int("output_datatype", 1)}}));
}

void BlackmanWindow(Expansion& e) { CosineWindow(e, {0.42, -0.5, 0.08}); }
void HannWindow(Expansion& e) { CosineWindow(e, {0.5, -0.5}); }

void HammingWindow(Expansion& e) {
  if (e.node().opset < 29) {
    CosineWindow(e, {25.0 / 46, -21.0 / 46});
    return;
  }
  CosineWindow(e, {e.reader().Float("alpha", 0.54F), -e.reader().Float("beta", 0.46F)});
}

void STFT(Expansion& e) {
  const ValueId signal = e.RankOf(e.input(0)) == 2 ? e.Unsqueeze(e.input(0), {2}) : e.input(0);
  if (!e.has_input(2) && !e.has_input(3)) {
    e.Fail(Invalid("it needs a window or a frame_length"));
    return;
  }
  const ValueId hop = e.Cast(e.input(1), DType::kInt64);
  const ValueId length = e.has_input(3) ? e.Cast(e.input(3), DType::kInt64) : e.Size(e.input(2), 0);
  const ValueId count = e("Div", {e("Add", {e("Sub", {e.Size(signal, 1), length}), hop}), hop});
  const ValueId positions = e("Add", {e("Mul", {e.Iota(count, 1), hop}), e.Iota(length)});
  ValueId frames = e("Gather", {signal, positions}, {{"axis", int64_t{1}}});
  if (e.has_input(2)) frames = e("Mul", {frames, e.Unsqueeze(e.input(2), {1})});
  e.Output(e("DFT", {frames}, {{"onesided", e.reader().Int("onesided", 1)}}));
}

void CausalConvWithState(Expansion& e) {
  const ValueInfo weights = e.info(e.input(1));
  if (weights.rank() != 3 || !weights.StaticShape()) {
    e.Fail(Invalid("its weights need three axes, with sizes that are known at load"));
    return;
  }
  const int64_t dilation = e.reader().Int("dilation", 1);
  const Dim reach = (weights.shape[2] - 1) * dilation;
  if (dilation < 1 || reach.number() < 0 || reach.number() > kMaxElements) {
    e.Fail(Invalid("a kernel of {} cannot have a dilation of {}", weights.shape[2].number(),
                   dilation));
    return;
  }
  const int64_t past = reach.number();
  const ValueId all = e.has_input(3) ? e.Concat({e.input(3), e.input(0)}, 2)
                                     : e("Pad", {e.input(0), e.List({0, 0, past, 0, 0, 0})});
  const ValueId y = e("Conv", {all, e.input(1), e.input(2)},
                      {{"group", weights.shape[0].number()}, {"dilations", Shape{dilation}}});
  e.Output(e.reader().Choice<int>("activation", {"none", "silu", "swish"}) > 0 ? e("Swish", {y})
                                                                               : y);
  e.Output(e.Slice(all, 2, past > 0 ? -past : kMaxElements), 1);
}

constexpr Lowering kSignalTable[] = {
    {"BlackmanWindow", BlackmanWindow, 1},
    {"CausalConvWithState", CausalConvWithState, 2, 4, 2},
    {"HammingWindow", HammingWindow, 1},
    {"HannWindow", HannWindow, 1},
    {"STFT", STFT, 2, 4},
};

}  // namespace

constexpr Lowerings kSignalLowerings = kSignalTable;

}  // namespace ragtime

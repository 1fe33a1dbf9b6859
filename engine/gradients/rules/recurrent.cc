// The gradient of LSTM, GRU and RNN, with respect to their input and their initial states.

#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"

namespace ragtime::gradients {
namespace {

void Recurrent(Backward& b) {
  enum Input { kX, kW, kR, kB, kLengths, kInitialH, kInitialC, kP };
  // An earlier Gradient node may have asked for the trace already.
  std::string kind = b.node().op;
  if (kind.starts_with(ops::kTracedPrefix)) kind.erase(0, std::strlen(ops::kTracedPrefix));
  if (b.dy(ops::kTraceOutput) != kNoValue) {
    b.Fail(Unsupported("Ragtime has no second derivative for it"));
    return;
  }
  const std::vector<ValueId> forward =
      b.ExtendForward(ops::kTracedPrefix + kind, ops::kTraceOutput + 1);

  Attributes attributes = b.node().attributes;
  attributes["gates"] = int64_t{kind == "LSTM" ? 4 : kind == "GRU" ? 3 : 1};
  const std::vector<ValueId> gradients =
      b.Add({.op = ops::kRecurrentGradient,
             .inputs = {forward[ops::kTraceOutput], b.y(), b.x(kR), b.x(kP), b.x(kLengths),
                        b.x(kInitialH), b.x(kInitialC), b.dy(0), b.dy(1), b.dy(2)},
             .attributes = std::move(attributes)},
            3);
  if (b.wants(kX)) {
    const ValueId weights = b.ReshapeTo(b.x(kW), b.Concat({b.List({-1}), b.SizeOf(b.x(kW), 2)}));
    b.Give(kX, b("MatMul", {gradients[0], weights}));
  }
  if (b.wants(kInitialH)) b.Give(kInitialH, gradients[1]);
  if (b.wants(kInitialC)) b.Give(kInitialC, gradients[2]);
}

constexpr GradientRule kRecurrentRules[] = {
    {"GRU LSTM RNN ragtime.TracedGRU ragtime.TracedLSTM ragtime.TracedRNN", Recurrent}};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kRecurrentGradients = gradients::kRecurrentRules;

// The positions of the operators' inputs that both the axis rules and the probes look at.

#ifndef RAGTIME_ENGINE_AXES_OPERATOR_INPUTS_H_
#define RAGTIME_ENGINE_AXES_OPERATOR_INPUTS_H_

namespace ragtime {

// The inputs of ragtime.Attention.
struct AttentionInput {
  enum { kQ, kK, kV, kMask };
};

// The inputs of GRU, LSTM and RNN, in ONNX's order.
struct RecurrentInput {
  enum { kX, kW, kR, kB, kSequenceLens, kInitialH, kInitialC };
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_OPERATOR_INPUTS_H_

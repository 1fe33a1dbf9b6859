#ifndef RAGTIME_ENGINE_PASSES_QUANTIZED_QUANT_PARAMS_H_
#define RAGTIME_ENGINE_PASSES_QUANTIZED_QUANT_PARAMS_H_

#include <optional>

#include "engine/graph/graph.h"

namespace ragtime {

// Per-tensor quantisation parameters: an int8 value q stands for the float (q - zero) * scale.
struct QuantParams {
  // The parameters of a QuantizeLinear or a DequantizeLinear, if they are constants that hold for
  // the whole tensor and the scale is positive.
  static std::optional<QuantParams> Of(const Graph& graph, const Node* node);

  DType dtype;
  float scale;
  int64_t zero;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_QUANTIZED_QUANT_PARAMS_H_

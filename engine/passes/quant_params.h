#ifndef RAGTIME_ENGINE_PASSES_QUANT_PARAMS_H_
#define RAGTIME_ENGINE_PASSES_QUANT_PARAMS_H_

#include <optional>

#include "engine/graph/graph.h"

namespace ragtime {

// How bytes stand for floats, where one constant scale and zero point hold for a whole tensor.
struct QuantParams {
  // That of a QuantizeLinear or a DequantizeLinear, if it has one with a positive scale.
  static std::optional<QuantParams> Of(const Graph& graph, const Node* node);

  DType dtype;
  float scale;
  int64_t zero;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_QUANT_PARAMS_H_

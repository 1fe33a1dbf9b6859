// The functions that a recurrent operator's `activations` attribute can name.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_ACTIVATION_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_ACTIVATION_H_

#include <string_view>
#include <vector>

#include "engine/framework/node_reader.h"

namespace ragtime::ops {

struct Activation {
  double operator()(double x) const { return function(x, alpha, beta); }
  double Slope(double x) const { return derivative(x, alpha, beta); }

  std::string_view name;  // As ONNX spells it.
  double (*function)(double x, double alpha, double beta);
  double (*derivative)(double x, double alpha, double beta);
  double alpha = 0;
  double beta = 0;
};

// Returns the activations of each of the node's directions, which are the `defaults` if the node
// names none.
std::vector<std::vector<Activation>> ReadActivations(NodeReader& node, int directions,
                                                     const std::vector<std::string>& defaults);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_ACTIVATION_H_

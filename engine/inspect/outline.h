// A model's plan in the words that people read it in.

#ifndef RAGTIME_ENGINE_INSPECT_OUTLINE_H_
#define RAGTIME_ENGINE_INSPECT_OUTLINE_H_

#include <string>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

// Its shapes are those of one sequence of T steps, as a batch of one.
struct Outline {
  struct Value {
    std::string name;
    std::string type;  // "FP32 [1, T, 384]"
  };

  struct Step {
    std::string op;
    std::vector<std::string> inputs;  // Empty where one is left out.
    std::vector<Value> outputs;
    std::string layout;       // "inputs", "none", or the name of the value that opened it.
    std::string_view device;  // "cpu" or "opencl".
    std::string kernel;
    BatchMode batch_mode;
    double operations;  // At the sample length.
  };

  explicit Outline(const Model& model);

  std::vector<Value> inputs;
  std::vector<Step> steps;
  std::vector<std::string> outputs;
  int64_t sample_length;
};

// "per item", "row-wise" or "layout-aware".
std::string_view WayName(BatchMode batch_mode);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_OUTLINE_H_

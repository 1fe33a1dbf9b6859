// A description of a model's plan for people to read.

#ifndef RAGTIME_ENGINE_INSPECT_OUTLINE_H_
#define RAGTIME_ENGINE_INSPECT_OUTLINE_H_

#include <string>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

// The shapes in an outline are those for a batch of one sequence, whose length is called T.
struct Outline {
  struct Value {
    std::string name;
    std::string type;  // "FP32 [1, T, 384]"
  };

  struct Step {
    std::string op;
    std::vector<std::string> inputs;  // An omitted input has an empty name.
    std::vector<Value> outputs;
    std::string layout;       // "inputs", "none", or the name of the value that opened it.
    std::string_view device;  // "cpu" or "opencl".
    std::string kernel;
    BatchMode batch_mode;
    double operations;  // The count of arithmetic operations, at the sample length.
  };

  explicit Outline(const Model& model);

  std::vector<Value> inputs;
  std::vector<Step> steps;
  std::vector<std::string> outputs;
  int64_t sample_length;
};

// Returns "per item", "row-wise" or "layout-aware".
std::string_view BatchModeName(BatchMode batch_mode);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_OUTLINE_H_

// A description of a model's plan for people to read.

#ifndef RAGTIME_ENGINE_INSPECT_OUTLINE_H_
#define RAGTIME_ENGINE_INSPECT_OUTLINE_H_

#include <string>
#include <vector>

#include "engine/inspect/savings.h"
#include "engine/model/model.h"

namespace ragtime {

// The shapes in an outline are those for a batch of one sequence, whose length is called T.
struct Outline {
  struct Value {
    std::string name;
    std::string type;  // "FP32 [1, T, 384]"
  };

  struct Graph;

  struct Step {
    std::string op;
    std::vector<std::string> inputs;  // An omitted input has an empty name.
    std::vector<Value> outputs;
    std::string layout;       // "inputs", "none", or the name of the value that opened it.
    std::string_view device;  // "cpu" or "opencl".
    std::string kernel;
    BatchMode batch_mode;
    std::vector<Graph> subgraphs;

    // These count all the times that the step runs for one sequence of the sample's sizes.
    double operations = 0;
    double multiply_adds = 0;
    std::string_view precision;  // That of its multiply-adds, such as "int8" or "FP32".
  };

  struct Graph {
    std::string_view name;  // For a subgraph: "then_branch", "else_branch" or "body".
    std::string error;      // Why a branch has no plan.
    std::vector<Value> inputs;
    std::vector<Step> steps;
    std::vector<std::string> outputs;
  };

  explicit Outline(const Model& model);

  Graph graph;
  int64_t weight_bytes;
  // The sizes for which the arithmetic is counted, such as "T = 128". Empty if all are fixed.
  std::string sample;
  bool is_estimate;  // Whether the counts rest on guesses about sizes, branches or iterations.
  std::vector<Saving> savings;
};

// Returns "per item", "row-wise" or "layout-aware".
std::string_view BatchModeName(BatchMode batch_mode);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_OUTLINE_H_

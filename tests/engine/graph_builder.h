#ifndef RAGTIME_TESTS_ENGINE_GRAPH_BUILDER_H_
#define RAGTIME_TESTS_ENGINE_GRAPH_BUILDER_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model/model.h"
#include "tests/random.h"
#include "tests/status.h"

namespace ragtime {

inline Tensor RandomTensor(Random& random, const Shape& shape, float bound = 1) {
  return Tensor::Of<float>(shape, random.Floats(CountElements(shape), bound));
}

// Writes graphs as expressions, at opset 21, with seeded weights.
class GraphBuilder {
 public:
  static constexpr int64_t kAny = TensorSpec::kDynamic;

  explicit GraphBuilder(unsigned seed = 0) : random_(seed) {}

  ValueId Input(std::string name, DType dtype, const Shape& shape) {
    const ValueId id = graph_.AddValue(std::move(name));
    ValueInfo& info = graph_.values[id].info;
    info.dtype = dtype;
    for (const int64_t size : shape) info.shape.push_back(size == kAny ? Dim::Unknown() : size);
    graph_.inputs.push_back({id});
    return id;
  }

  ValueId Constant(Tensor tensor) { return graph_.AddConstant("constant", std::move(tensor)); }
  ValueId Weights(const Shape& shape) {
    return graph_.AddConstant("weights", RandomTensor(random_, shape, 0.3F));
  }
  ValueId List(const Shape& values) {
    return graph_.AddConstant("list", Tensor::Of<int64_t>({std::ssize(values)}, values));
  }

  ValueId operator()(const std::string& op, std::vector<ValueId> inputs,
                     Attributes attributes = {}) {
    const ValueId id = graph_.AddValue(op);
    graph_.nodes.push_back({op, 21, op, std::move(inputs), {id}, std::move(attributes)});
    return id;
  }

  // Returns a copy of all that has been written so far, with these outputs.
  Graph Build(const std::vector<ValueId>& outputs) const {
    Graph graph = graph_;
    for (const ValueId output : outputs) graph.outputs.push_back({"y", output});
    return graph;
  }

  std::shared_ptr<const Model> Load(ValueId output, const Settings& settings = {},
                                    const Target& target = {}) const {
    return Must(Model::FromGraph(Build({output}), settings, target));
  }

 private:
  Random random_;
  Graph graph_;
};

}  // namespace ragtime

#endif  // RAGTIME_TESTS_ENGINE_GRAPH_BUILDER_H_

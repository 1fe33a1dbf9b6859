// A model in portable form: what the importer makes, the passes rewrite, and a plan is built from.

#ifndef RAGTIME_ENGINE_GRAPH_GRAPH_H_
#define RAGTIME_ENGINE_GRAPH_GRAPH_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/graph/value_info.h"
#include "engine/tensor/tensor.h"
#include "kernels/f32/activation.h"

namespace ragtime {

struct Graph;
struct Subplan;

using ValueId = int;                     // An index into Graph::values.
inline constexpr ValueId kNoValue = -1;  // An optional input that is left out.

// Only passes make the last two kinds of attribute.
using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>,
                               std::vector<std::string>, Tensor, std::shared_ptr<const Graph>,
                               std::shared_ptr<const Subplan>, kernels::Activation>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

enum class Device { kCpu, kOpenCl };

struct Node {
  std::string op;  // "Add", or with its domain, "com.microsoft.Attention".
  int64_t opset = 0;
  std::string name;
  // The node's own inputs, then the values that its subgraphs capture, in the order of the
  // attributes. A subgraph likewise lists what it captures after its own inputs.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  Device device = Device::kCpu;
  std::string origin;  // The file's operator, if this node is a part of its expansion.

  ValueId input(size_t i) const { return i < inputs.size() ? inputs[i] : kNoValue; }

  // The attribute, or `fallback` if it is absent or of another type.
  template <typename T>
  T Get(std::string_view attribute, T fallback) const {
    const auto found = attributes.find(attribute);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    return value != nullptr ? *value : fallback;
  }

  // Whether the node's operator is in a space-separated list, such as "Add Sub".
  bool IsOneOf(std::string_view ops) const;
  // Whether the node's outputs depend only on its inputs. If and Loop do not count as pure, since
  // their subgraphs may draw random numbers. Nor does a variable, which must be left as it is.
  bool IsPure() const {
    return !IsOneOf("If Loop RandomNormalLike RandomUniformLike ragtime.Variable");
  }
  // Whether every integer in a list attribute equals `value`. True if the attribute is absent.
  bool HasOnly(std::string_view attribute, int64_t value) const;

  // Names the node in an error, as in: Gather node "embeddings/Gather"
  std::string Label() const;
};

// A value is either a constant, which all items share, or has a tensor for each item of its layout.
struct Value {
  std::string name;
  ValueInfo info;
  std::shared_ptr<const Tensor> constant;

  void SetConstant(Tensor tensor);
};

struct Graph {
  struct Input {
    ValueId value;
    // What the file calls each dynamic axis. Equal names are a hint, not a promise.
    std::vector<std::string> axis_names;
    Tensor default_value;  // Present if the input is also an initialiser.
  };
  struct Output {
    std::string name;
    ValueId value;
    // Whether a Loop joins the slices of this scan output along their first axis, in which they may
    // differ, instead of stacking them. No file can ask for that.
    bool is_joined = false;
  };

  ValueId AddValue(std::string name);
  ValueId AddConstant(std::string name, Tensor tensor);
  const ValueInfo& info(ValueId id) const { return values[id].info; }
  ValueInfoList InputInfos(const Node& node) const;
  // The size of all constants, including those of the subgraphs that have no plan yet.
  int64_t ConstantBytes() const;

  std::vector<Value> values;
  std::vector<Node> nodes;  // In topological order.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  int64_t captures = 0;  // How many of the inputs a subgraph takes from the graphs around it.
  // What the file needs beyond its operators, and Ragtime lacks. Such a graph cannot be compiled.
  std::vector<std::string> lacks;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRAPH_GRAPH_H_

#ifndef RAGTIME_ENGINE_FRAMEWORK_NODE_READER_H_
#define RAGTIME_ENGINE_FRAMEWORK_NODE_READER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "engine/graph/graph.h"
#include "engine/operators/elementwise/activations.h"
#include "kernels/isa.h"

namespace ragtime {

// An operator's constructor reads its node through this class. It keeps the first error, so that
// constructors need not check, and it refuses a node with an attribute that nothing has read.
class NodeReader {
 public:
  NodeReader(const Graph& graph, const Node& node, kernels::Isa isa)
      : graph_(graph), node_(node), isa_(isa) {}

  kernels::Isa isa() const { return isa_; }
  // Whether a pass made the node. It may then have attributes that no file can give it.
  bool internal() const { return node_.op.starts_with("ragtime."); }
  std::optional<kernels::Activation> activation() const { return ActivationOf(graph_, node_); }
  std::string_view op() const { return node_.op; }
  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int64_t opset() const { return node_.opset; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_input(int i) const { return node_.input(i) != kNoValue; }
  const Value& input(int i) const { return graph_.values[node_.inputs[i]]; }

  // Returns the attribute, whatever its type, or null if the node does not have it.
  const Attribute* Read(std::string_view name);

  template <typename T>
  std::optional<T> Find(std::string_view name) {
    const Attribute* attribute = Read(name);
    if (attribute == nullptr) return std::nullopt;
    if (const T* value = std::get_if<T>(attribute)) return *value;
    Fail(Invalid("attribute {:?} has the wrong type", name));
    return std::nullopt;
  }

  template <typename T>
  T Require(std::string_view name) {
    std::optional<T> value = Find<T>(name);
    if (!value) Fail(Invalid("attribute {:?} is missing", name));
    return std::move(value).value_or(T());
  }

  int64_t Int(std::string_view name, int64_t fallback) {
    return Find<int64_t>(name).value_or(fallback);
  }
  bool Flag(std::string_view name, bool fallback = false) {
    return Int(name, fallback ? 1 : 0) != 0;
  }
  float Float(std::string_view name, float fallback) {
    return Find<float>(name).value_or(fallback);
  }

  // Reads a string attribute, and returns its index in `names`. The first name is the default.
  template <typename Enum>
  Enum Choice(std::string_view name, std::initializer_list<std::string_view> names) {
    return static_cast<Enum>(Choose(name, names));
  }

  // Fails unless inputs `a` and `b` have the same element type, or one of them is left out.
  void RequireSameType(int a, int b);

  // Accepts an attribute that cannot change the result.
  void Ignore(std::string_view name) { Read(name); }

  void Fail(const absl::Status& status) { status_.Update(status); }
  const absl::Status& status() const { return status_; }
  absl::Status Finish() const;

 private:
  int Choose(std::string_view name, std::initializer_list<std::string_view> names);

  const Graph& graph_;
  const Node& node_;
  const kernels::Isa isa_;
  std::vector<const Attribute*> read_;
  absl::Status status_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_NODE_READER_H_

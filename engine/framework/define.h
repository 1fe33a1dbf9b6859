// The header for a file that defines operators. Such a file ends with a factory function for each
// operator, which a row of the table in engine/operators/registry.cc names:
//   std::unique_ptr<Operator> MakeFoo(NodeReader& node) { return Make<Foo>(node); }

#ifndef RAGTIME_ENGINE_FRAMEWORK_DEFINE_H_
#define RAGTIME_ENGINE_FRAMEWORK_DEFINE_H_

#include <memory>
#include <type_traits>

#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/framework/node_reader.h"
#include "engine/framework/operator.h"
#include "engine/tensor/strides.h"

namespace ragtime::ops {

// Constructs an operator, from the node if its constructor takes one.
template <typename Op>
std::unique_ptr<Operator> Make(NodeReader& node) {
  if constexpr (std::is_constructible_v<Op, NodeReader&>) {
    return std::make_unique<Op>(node);
  } else {
    return std::make_unique<Op>();
  }
}

// Marks the outputs' ranks as unknown, for a shape rule that cannot tell them.
inline absl::Status Unranked(absl::Span<ValueInfo> out) {
  for (ValueInfo& info : out) info.has_rank = false;
  return absl::OkStatus();
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_DEFINE_H_

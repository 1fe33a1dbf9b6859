#ifndef RAGTIME_ENGINE_GRADIENTS_SIZE_SOURCES_H_
#define RAGTIME_ENGINE_GRADIENTS_SIZE_SOURCES_H_

#include <map>
#include <string>
#include <utility>

#include "engine/graph/graph.h"

namespace ragtime {

// Backward nodes often need a size of some forward value. A Shape node on that value would count as
// its reader, and so keep it from being fused away. This class finds another value whose axis is
// known to be as long, and which is stored anyway.
class SizeSources {
 public:
  struct Axis {
    ValueId value;
    int axis;
  };

  // The first value that is offered for a size is the one that is used.
  void Offer(const Graph& graph, ValueId value) {
    const ValueInfo& info = graph.info(value);
    for (int axis = 0; axis < info.rank(); ++axis) {
      if (info.shape[axis].is_number() || info.shape[axis].is_unknown()) continue;
      sources_.try_emplace(KeyOf(info, axis), Axis{value, axis});
    }
  }

  Axis Find(const Graph& graph, Axis wanted) const {
    const auto found = sources_.find(KeyOf(graph.info(wanted.value), wanted.axis));
    return found != sources_.end() ? found->second : wanted;
  }

 private:
  using Key = std::pair<BatchLayoutId, std::string>;

  static Key KeyOf(const ValueInfo& info, int axis) {
    return {info.layout, info.shape[axis].ToString()};
  }

  std::map<Key, Axis> sources_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRADIENTS_SIZE_SOURCES_H_

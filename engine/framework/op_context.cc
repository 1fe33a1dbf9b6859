#include "engine/framework/op_context.h"

namespace ragtime {

FactList FactsOf(TensorRefs tensors) {
  FactList facts;
  for (const Tensor* tensor : tensors) {
    facts.push_back(tensor != nullptr ? Fact::Of(*tensor) : Fact());
  }
  return facts;
}

}  // namespace ragtime

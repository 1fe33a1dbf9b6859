#include "engine/framework/op_context.h"

namespace ragtime {

ValueInfoList InfosOf(TensorRefs tensors) {
  ValueInfoList infos;
  for (const Tensor* tensor : tensors) {
    infos.push_back(tensor != nullptr ? ValueInfo::Of(*tensor) : ValueInfo());
  }
  return infos;
}

}  // namespace ragtime

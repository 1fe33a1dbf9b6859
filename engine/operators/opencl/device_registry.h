// Which operators have kernels on a device.

#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_DEVICE_REGISTRY_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_DEVICE_REGISTRY_H_

#include <memory>

#include "engine/framework/node_reader.h"
#include "engine/framework/operator.h"
#include "engine/framework/target.h"

namespace ragtime {
namespace ops::cl {

// What an operator is made from. `rule` is the CPU's operator for the same node.
struct Parts {
  NodeReader& node;
  const Target& target;
  std::unique_ptr<Operator> rule;
};

using Factory = std::unique_ptr<Operator>(Parts&);
Factory MakeActivated, MakeArithmetic, MakeAttention, MakeConv, MakeDownload, MakeExpand,
    MakeGather, MakeLayerNormalization, MakePool, MakeReduce, MakeReformat, MakeSoftmax,
    MakeTranspose, MakeUpload;

}  // namespace ops::cl

// Makes the operator for the key (node.op(), device, type), around the CPU's. If there is none, or
// it cannot do what the node asks, this fails `node`.
std::unique_ptr<Operator> MoveToDevice(std::unique_ptr<Operator> on_cpu, Device device, DType type,
                                       NodeReader& node, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_DEVICE_REGISTRY_H_

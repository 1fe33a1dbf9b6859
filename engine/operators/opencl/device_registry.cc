#include "engine/operators/opencl/device_registry.h"

namespace ragtime {
namespace ops::cl {

// Each operator's own file instantiates this.
template <typename Op>
std::unique_ptr<Operator> Make(NodeReader& node, const Target& target,
                               std::unique_ptr<Operator> rule);

struct Kernel {
  std::string_view op;
  // Null where the CPU's operator will do, since it touches no element.
  std::unique_ptr<Operator> (*make)(NodeReader&, const Target&, std::unique_ptr<Operator>);
  Device device = Device::kOpenCl;
  TypeSet types = {DType::kFloat32};  // As the model has them, however the device stores them.
};

constexpr Kernel kKernels[] = {
    {"Add", Make<class Arithmetic>},
    {"Clip", Make<class Activated>},
    {"Div", Make<class Arithmetic>},
    {"Erf", Make<class Activated>},
    {"Exp", Make<class Activated>},
    {"Flatten", nullptr},
    {"Gelu", Make<class Activated>},
    {"HardSigmoid", Make<class Activated>},
    {"HardSwish", Make<class Activated>},
    {"Identity", nullptr},
    {"LeakyRelu", Make<class Activated>},
    {"Mul", Make<class Arithmetic>},
    {"ReduceMax", Make<class Reduce>},
    {"ReduceMean", Make<class Reduce>},
    {"Relu", Make<class Activated>},
    {"Reshape", nullptr},
    {"Shape", nullptr},
    {"Sigmoid", Make<class Activated>},
    {"Size", nullptr},
    {"Squeeze", nullptr},
    {"Sub", Make<class Arithmetic>},
    {"Swish", Make<class Activated>},
    {"Tanh", Make<class Activated>},
    {"Transpose", Make<class Transpose>},
    {"Unsqueeze", nullptr},
    {"ragtime.AveragePool", Make<class Pool>},
    {"ragtime.Conv", Make<class Conv>},
    {"ragtime.Download", Make<class Download>},
    {"ragtime.Linear", Make<class Conv>},
    {"ragtime.MaxPool", Make<class Pool>},
    {"ragtime.Upload", Make<class Upload>},
};

}  // namespace ops::cl

std::unique_ptr<Operator> MoveToDevice(std::unique_ptr<Operator> on_cpu, Device device, DType type,
                                       NodeReader& node, const Target& target) {
  for (const ops::cl::Kernel& kernel : ops::cl::kKernels) {
    if (kernel.op != node.op() || kernel.device != device || !kernel.types.Has(type)) continue;
    return kernel.make != nullptr ? kernel.make(node, target, std::move(on_cpu))
                                  : std::move(on_cpu);
  }
  node.Fail(Unsupported("the device has no such kernel"));
  return nullptr;
}

}  // namespace ragtime

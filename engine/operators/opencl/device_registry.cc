#include "engine/operators/opencl/device_registry.h"

namespace ragtime {
namespace ops::cl {

struct Kernel {
  std::string_view op;
  // Null where the CPU's operator will do, since it touches no element.
  Factory* make;
  Device device = Device::kOpenCl;
  TypeSet types = {DType::kFloat32};  // As the model has them, however the device stores them.
};

constexpr Kernel kKernels[] = {
    {"Add", MakeArithmetic},
    {"Clip", MakeActivated},
    {"Div", MakeArithmetic},
    {"Erf", MakeActivated},
    {"Exp", MakeActivated},
    {"Expand", MakeExpand},
    {"Flatten", nullptr},
    {"Gather", MakeGather},
    {"Gelu", MakeActivated},
    {"HardSigmoid", MakeActivated},
    {"HardSwish", MakeActivated},
    {"Identity", nullptr},
    {"LayerNormalization", MakeLayerNormalization},
    {"LeakyRelu", MakeActivated},
    {"LogSoftmax", MakeSoftmax},
    {"Mul", MakeArithmetic},
    {"ReduceL2", MakeReduce},
    {"ReduceMax", MakeReduce},
    {"ReduceMean", MakeReduce},
    {"ReduceMin", MakeReduce},
    {"ReduceSum", MakeReduce},
    {"Relu", MakeActivated},
    {"Reshape", nullptr},
    {"Shape", nullptr},
    {"Sigmoid", MakeActivated},
    {"Size", nullptr},
    {"Softmax", MakeSoftmax},
    {"Squeeze", nullptr},
    {"Sub", MakeArithmetic},
    {"Swish", MakeActivated},
    {"Tanh", MakeActivated},
    {"Transpose", MakeTranspose},
    {"Unsqueeze", nullptr},
    {"ragtime.Attention", MakeAttention},
    {"ragtime.AveragePool", MakePool},
    {"ragtime.Conv", MakeConv},
    {"ragtime.Download", MakeDownload},
    {"ragtime.Linear", MakeConv},
    {"ragtime.MaxPool", MakePool},
    {"ragtime.ToBuffer", MakeReformat},
    {"ragtime.ToImage", MakeReformat},
    {"ragtime.Upload", MakeUpload},
};

}  // namespace ops::cl

std::unique_ptr<Operator> MoveToDevice(std::unique_ptr<Operator> on_cpu, Device device, DType type,
                                       NodeReader& node, const Target& target) {
  for (const ops::cl::Kernel& kernel : ops::cl::kKernels) {
    if (kernel.op != node.op() || kernel.device != device || !kernel.types.Has(type)) continue;
    if (kernel.make == nullptr) return on_cpu;
    ops::cl::Parts parts = {node, target, std::move(on_cpu)};
    return kernel.make(parts);
  }
  node.Fail(Unsupported("the device has no such kernel"));
  return nullptr;
}

}  // namespace ragtime

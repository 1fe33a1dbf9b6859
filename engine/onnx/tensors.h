// Converts ONNX's tensors and element types to Ragtime's.

#ifndef RAGTIME_ENGINE_ONNX_TENSORS_H_
#define RAGTIME_ENGINE_ONNX_TENSORS_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime::onnx {
class TensorProto;
}  // namespace ragtime::onnx

namespace ragtime {

absl::StatusOr<DType> ImportDType(int onnx_number);

// Takes the bytes out of `proto`. External data is looked for beside `model`.
absl::StatusOr<Tensor> ImportTensor(onnx::TensorProto& proto, const std::filesystem::path& model);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_TENSORS_H_

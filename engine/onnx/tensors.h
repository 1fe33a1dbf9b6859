// Converts ONNX's tensors and element types to Ragtime's.

#ifndef RAGTIME_ENGINE_ONNX_TENSORS_H_
#define RAGTIME_ENGINE_ONNX_TENSORS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/onnx/copies.h"
#include "engine/onnx/external_data.h"
#include "engine/onnx/open_file.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/tensor.h"

namespace ragtime::onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace ragtime::onnx

namespace ragtime {

std::string NameOfOnnxType(int onnx_number);
absl::StatusOr<DType> ImportDType(int onnx_number);

// Imports the tensors of one model, and charges those that it reads to a budget.
class TensorImporter {
 public:
  TensorImporter(std::shared_ptr<const OpenFile> model, const WeightBudget& budget)
      : model_(std::move(model)), budget_(budget), external_(model_->path()), copies_(budget) {}

  // Both take the bytes out of `proto`. The first leaves weights in their file, and returns them as
  // a deferred tensor. The second always returns a tensor that has its data.
  absl::StatusOr<Tensor> Import(onnx::TensorProto& proto);
  absl::StatusOr<Tensor> ImportWithData(onnx::TensorProto& proto);
  // Returns the dense tensor, which is deferred if it is weights.
  absl::StatusOr<Tensor> ImportSparse(onnx::SparseTensorProto& proto);

  absl::StatusOr<Tensor> Strings(Shape shape, StringSource source) const;

  // Charges for a tensor that was made from a parsed message, whose own charge ends with the
  // import.
  absl::Status ChargeFor(const Tensor& tensor) const;

 private:
  absl::StatusOr<Tensor> FromPacked(onnx::TensorProto& proto, DType dtype, Shape shape);
  absl::StatusOr<Tensor> FromMessage(onnx::TensorProto& proto, DType dtype, Shape shape) const;
  absl::StatusOr<Tensor> FromExternalData(const onnx::TensorProto& proto, DType dtype, Shape shape);
  absl::StatusOr<Tensor> FromBytes(std::shared_ptr<const OpenFile> file, int64_t offset,
                                   int64_t length, DType dtype, Shape shape);
  absl::StatusOr<Tensor> FromVarints(int64_t offset, int64_t length, DType dtype,
                                     Shape shape) const;

  const std::shared_ptr<const OpenFile> model_;
  const WeightBudget budget_;
  ExternalData external_;
  CopyFinder copies_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_TENSORS_H_

// Parses an ONNX file without reading its weights.

#ifndef RAGTIME_ENGINE_ONNX_PARSE_H_
#define RAGTIME_ENGINE_ONNX_PARSE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/onnx/open_file.h"
#include "engine/tensor/budget.h"

namespace ragtime::onnx {
class ModelProto;
}  // namespace ragtime::onnx

namespace ragtime {

// A file's messages, with a charge that estimates them and the graph that is built from them.
class ParsedModel {
 public:
  // Does what protobuf's parser does, except that a large tensor's elements stay in the file, and
  // its `file_offset` says where. Fails with DATA_LOSS if the file is not such a message.
  static absl::StatusOr<std::shared_ptr<ParsedModel>> Parse(const OpenFile& file,
                                                            std::shared_ptr<MemoryBudget> budget);

  explicit ParsedModel(std::shared_ptr<MemoryBudget> budget);
  ~ParsedModel();

  onnx::ModelProto& proto() { return *proto_; }

  // Charges for more messages, which take this many bytes in a file.
  absl::Status ChargeForMessages(int64_t bytes);
  // Charges for this many more bytes of text or raw data.
  absl::Status ChargeForBytes(int64_t bytes);

 private:
  Charge charge_;
  int64_t charged_ = 0;
  std::unique_ptr<onnx::ModelProto> proto_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_PARSE_H_

#ifndef RAGTIME_ENGINE_TEXT_DENSE_LAYER_H_
#define RAGTIME_ENGINE_TEXT_DENSE_LAYER_H_

#include <filesystem>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/framework/target.h"
#include "engine/tensor/budget.h"
#include "engine/text/model_folder.h"
#include "kernels/f32/activation.h"

namespace ragtime::text {

// A Dense module of sentence-transformers. Most ONNX exports leave those out of the graph.
class DenseLayer {
 public:
  // `module` is the layer's subfolder, and `inputs` the size of the vectors that it gets.
  static absl::StatusOr<DenseLayer> Load(const ModelFolder& folder,
                                         const std::filesystem::path& module, int64_t inputs,
                                         const Target& target);

  int64_t outputs() const { return outputs_; }
  // Takes and returns row-major matrices. A row's bits do not depend on the other rows.
  std::vector<float> Apply(const std::vector<float>& rows) const;

 private:
  kernels::Isa isa_ = {};
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
  kernels::Activation activation_;
  std::vector<float> packed_;
  std::shared_ptr<const Charge> charge_;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_DENSE_LAYER_H_

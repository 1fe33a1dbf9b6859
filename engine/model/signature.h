// What a model takes and returns.

#ifndef RAGTIME_ENGINE_MODEL_SIGNATURE_H_
#define RAGTIME_ENGINE_MODEL_SIGNATURE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// An input or an output. Its axes count as in the model.
struct Port {
  static constexpr int64_t kDynamic = -1;

  // The shape of one sequence: without the batch axis.
  Shape SequenceShape() const;
  // The sequence axis, counted within that shape.
  std::optional<int> SequenceAxisWithinSequence() const;

  // Fails unless `tensor` has this type and, as far as that is fixed, the `expected` shape.
  absl::Status Check(const Tensor& tensor, Ints expected) const;

  std::string name;
  DType dtype;
  bool has_rank = true;
  Shape shape;
  std::optional<int> batch_axis;
  std::optional<int> sequence_axis;
  bool ambiguous = false;              // Several axes vary, and nothing says which is the sequence.
  std::vector<int> input_length_axes;  // An output's axes that are as long as the input sequence.
};

// Fails unless `shape` is the `expected` one, as far as that is fixed.
absl::Status CheckFits(Ints shape, Ints expected);

struct Signature {
  absl::StatusOr<int> FindInput(std::string_view name) const;
  absl::StatusOr<int> FindOutput(std::string_view name) const;

  // A line for each port.
  std::string ToString() const;

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // The most steps that the model's shapes allow, such as the rows of a table of positions.
  std::optional<int64_t> max_length;
  // The input that the setting lengths_from names. It is a matrix, with both axes.
  std::optional<int> lengths_from;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_SIGNATURE_H_

// Tensors of strings, which the protocols call BYTES.
//
// An element is a pointer to a record: a 32-bit length and then that many bytes, as on the wire. A
// null pointer is the empty string. So whatever copies elements works on strings too, and zeros are
// their padding. The records lie in the tensor's own buffer, after its elements. A copy of elements
// only borrows them, and must go through WithOwnStrings before its source is freed.

#ifndef RAGTIME_ENGINE_TENSOR_STRINGS_H_
#define RAGTIME_ENGINE_TENSOR_STRINGS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

std::string_view StringAt(const Tensor& strings, int64_t index);

// Returns the length of all the strings together, or 0 for a tensor of any other type.
int64_t TextBytes(const Tensor& tensor);

// It is called twice for each index, and its result need only last until the next call.
using StringSource = absl::FunctionRef<std::string_view(int64_t index)>;

absl::StatusOr<Tensor> MakeStrings(Shape shape, StringSource source, Allocator& memory,
                                   const std::shared_ptr<MemoryBudget>& budget = nullptr);

// Returns a tensor of strings with copies of its records, and any other tensor as it is.
absl::StatusOr<Tensor> WithOwnStrings(const Tensor& tensor, Allocator& memory,
                                      const std::shared_ptr<MemoryBudget>& budget = nullptr);

// Reads records that lie back to back. Without a shape, the result has one axis.
absl::StatusOr<Tensor> ParseRecords(std::optional<Shape> shape, std::string_view bytes);

void AppendRecord(std::string_view text, std::string& to);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_STRINGS_H_

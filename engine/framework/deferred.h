// Deferred constants: weights whose elements are not in memory yet.
//
// A deferred tensor has a type and a shape, and in place of data a recipe, such as "these bytes of
// the file" or "the transpose of that tensor". Passes build recipes on recipes. At the end, the
// elements go from the file to their packed form a block at a time, so that no other form of them
// is ever resident as a whole.
//
// The data() of a deferred tensor is null. The functions here that read elements take ordinary
// tensors too, and charge what they allocate to `budget`, which may be null. Once a read of a
// deferred tensor has failed, all later ones fail alike. So a pass that cannot report an error may
// leave its node alone, and the load still fails. Nothing here is thread-safe.

#ifndef RAGTIME_ENGINE_FRAMEWORK_DEFERRED_H_
#define RAGTIME_ENGINE_FRAMEWORK_DEFERRED_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

using WeightBudget = std::shared_ptr<MemoryBudget>;

// Whether a constant looks like weights. No shape rule reads the elements of such a constant.
bool IsWorthDeferring(DType dtype, Ints shape);

// Returns a tensor whose bytes `read` supplies. No other bytes may have the same `name`.
using ReadBytes = std::function<absl::Status(int64_t offset, absl::Span<std::byte> to)>;
Tensor DeferRead(DType dtype, Shape shape, std::string name, ReadBytes read);

// Returns a tensor of the source's shape, in which each row is computed from the same row of the
// source. A row is one index of the first axis, and `map` gets the rows from `first` on. No other
// function may have the same `name`.
using MapRows =
    std::function<absl::StatusOr<Tensor>(const Tensor& rows, int64_t first, const WeightBudget&)>;
Tensor DeferMap(const Tensor& source, DType dtype, const std::string& name, MapRows map);

Tensor DeferTranspose(const Tensor& matrix);
// Returns the matrix that DeferTranspose made this one from, if it did.
std::optional<Tensor> TransposeSource(const Tensor& matrix);

bool IsDeferred(const Tensor& tensor);
// Returns how many recipes a read of the tensor goes through.
int RecipeDepth(const Tensor& tensor);
// Whether reading a few rows of the tensor takes a pass over a whole file or matrix.
bool IsSlowByRows(const Tensor& tensor);

// Returns a text that two tensors share only if they have the same type, shape and elements. It is
// the recipe of a deferred tensor, and a 128-bit digest of any other.
std::string IdentityOf(const Tensor& tensor);

// These return ordinary tensors. They copy nothing that is in memory already.
absl::StatusOr<Tensor> ReadRows(const Tensor& tensor, int64_t first, int64_t count,
                                const WeightBudget& budget);
absl::StatusOr<Tensor> ReadWhole(const Tensor& tensor, const WeightBudget& budget);

// Shows the rows to `visit` in order, a block at a time, and stops at its first error. Each block
// but the last has a multiple of `step` rows.
using VisitRows = absl::FunctionRef<absl::Status(const Tensor& rows, int64_t first)>;
absl::Status ForEachBlock(const Tensor& tensor, int64_t step, const WeightBudget& budget,
                          VisitRows visit);

// Gives data to the tensor, and to all its copies and views, for good.
absl::Status LoadInPlace(const Tensor& tensor, const WeightBudget& budget);
// Does the same for these tensors, but only while `use` runs. Null pointers are skipped.
absl::StatusOr<Tensor> WithData(absl::Span<const Tensor* const> tensors, const WeightBudget& budget,
                                absl::FunctionRef<absl::StatusOr<Tensor>()> use);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_DEFERRED_H_

#include "engine/framework/weight_store.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/narrow_weights.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

std::string IdentityOfKey(const WeightStore::Key& key) {
  std::string identity = key.second;
  for (const Tensor* tensor : key.first)
    identity += "; " + (tensor != nullptr ? IdentityOf(*tensor) : "none");
  return identity;
}

WeightStore::RowReader PlainRowReader(const Tensor& matrix) {
  const int64_t bytes = matrix.shape()[1] * ElementBytes(matrix.dtype());
  return [matrix, bytes](int64_t row, std::byte* to) {
    std::memcpy(to, matrix.data() + row * bytes, bytes);
  };
}

}  // namespace

absl::StatusOr<Tensor> WeightStore::Prepare(const Key& key, DType dtype, Shape shape,
                                            absl::FunctionRef<void(Tensor&)> fill) {
  return Share(key, [&] {
    absl::StatusOr<Tensor> tensor = Tensor::Allocate(dtype, std::move(shape), arena_, budget_);
    if (tensor.ok()) fill(*tensor);
    return tensor;
  });
}

absl::StatusOr<Tensor> WeightStore::PrepareInBlocks(const Key& key, DType dtype, Shape shape,
                                                    absl::FunctionRef<absl::Status(Tensor&)> fill) {
  return Once(IdentityOfKey(key), [&]() -> absl::StatusOr<Tensor> {
    RAGTIME_ASSIGN_OR_RETURN(Tensor tensor,
                             Tensor::Allocate(dtype, std::move(shape), arena_, budget_));
    RAGTIME_RETURN_IF_ERROR(fill(tensor));
    return tensor;
  });
}

absl::StatusOr<Tensor> WeightStore::Share(const Key& key,
                                          absl::FunctionRef<absl::StatusOr<Tensor>()> make) {
  return Once(IdentityOfKey(key), [&] { return WithData(key.first, budget_, make); });
}

absl::StatusOr<Tensor> WeightStore::Keep(const Tensor& constant) {
  return Once(IdentityOf(constant), [&]() -> absl::StatusOr<Tensor> {
    if (constant.dtype() == DType::kString) {
      Arena heap;
      return WithOwnStrings(constant, heap, budget_);
    }
    // Passes make small constants, such as biases, without a charge. A copy of one has its charge.
    constexpr int64_t kMostCopiedBytes = 1 << 20;
    if (IsDeferred(constant) || constant.byte_size() > kMostCopiedBytes)
      return ReadWhole(constant, budget_);
    RAGTIME_ASSIGN_OR_RETURN(const auto copy, Buffer::Allocate(constant.byte_size(), budget_));
    std::copy_n(constant.data(), constant.byte_size(), copy->data());
    return Tensor(constant.dtype(), constant.shape(), copy);
  });
}

void WeightStore::OfferRows(const Tensor& matrix, RowReader reader) {
  offers_[IdentityOf(matrix)] = std::move(reader);
}

std::shared_ptr<const WeightStore::RowReader> WeightStore::RequestRows(const Tensor& matrix) {
  Request& request = requests_[IdentityOf(matrix)];
  if (request.reader == nullptr) request = {matrix, std::make_shared<RowReader>()};
  return request.reader;
}

absl::StatusOr<WeightStore::Weights> WeightStore::Finish() {
  for (auto& [identity, request] : requests_) {
    // Plain rows are quicker to read, so they are used if the model holds them anyway.
    if (offers_.contains(identity) && !held_.contains(identity)) {
      *request.reader = offers_[identity];
    } else {
      RAGTIME_ASSIGN_OR_RETURN(*request.reader, KeepRows(request.matrix));
    }
    request.matrix = {};
  }
  requests_.clear();
  offers_.clear();

  // What only this store still holds belonged to a plan that was discarded.
  std::erase_if(held_, [](const auto& entry) { return entry.second.buffer().use_count() == 1; });
  return std::move(held_);
}

absl::StatusOr<WeightStore::RowReader> WeightStore::KeepRows(const Tensor& matrix) {
  if (matrix.dtype() == DType::kFloat32 && !held_.contains(IdentityOf(matrix))) {
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<NarrowWeights> halves,
                             PrepareHalves(matrix, /*transposed=*/false, *this));
    if (halves) return halves->RowReader();
  }
  RAGTIME_ASSIGN_OR_RETURN(const Tensor plain, Keep(matrix));
  return PlainRowReader(plain);
}

absl::StatusOr<Tensor> WeightStore::Once(const std::string& identity,
                                         absl::FunctionRef<absl::StatusOr<Tensor>()> make) {
  if (const auto found = held_.find(identity); found != held_.end()) return found->second;
  if (shared_ != nullptr && shared_->contains(identity)) return shared_->at(identity);
  RAGTIME_ASSIGN_OR_RETURN(Tensor tensor, make());
  return held_[identity] = std::move(tensor);
}

}  // namespace ragtime

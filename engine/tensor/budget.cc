#include "engine/tensor/budget.h"

#include "absl/strings/cord.h"
#include "base/status.h"

namespace ragtime {
namespace {

constexpr absl::string_view kOutOfMemory = "ragtime/out-of-memory";

}  // namespace

absl::Status OutOfMemory(const std::string& message) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kOutOfMemory, absl::Cord());
  return status;
}

bool IsOutOfMemory(const absl::Status& status) {
  return status.GetPayload(kOutOfMemory).has_value();
}

absl::Status MemoryBudget::Take(int64_t bytes) {
  if ((used_ += bytes) <= limit_) return absl::OkStatus();
  used_ -= bytes;
  return OutOfMemory(fmt::format(
      "a tensor of {} bytes would take the request past its limit of {} bytes", bytes, limit_));
}

absl::StatusOr<Charge> Charge::Make(std::shared_ptr<MemoryBudget> budget, int64_t bytes) {
  Charge charge(std::move(budget));
  RAGTIME_RETURN_IF_ERROR(charge.Resize(bytes));
  return charge;
}

absl::Status Charge::Resize(int64_t bytes) {
  if (budget_ == nullptr) return absl::OkStatus();
  if (bytes > bytes_) RAGTIME_RETURN_IF_ERROR(budget_->Take(bytes - bytes_));
  if (bytes < bytes_) budget_->GiveBack(bytes_ - bytes);
  bytes_ = bytes;
  return absl::OkStatus();
}

}  // namespace ragtime

#include "server/memory/budgets.h"

#include "absl/synchronization/notification.h"
#include "base/status.h"

namespace ragtime {

absl::Status TensorBudget::Take(int64_t bytes) {
  const absl::Status status = reservation_->AddTensors(bytes);
  if (status.ok()) return MemoryBudget::Take(bytes);
  wanted_ = used() + bytes;
  return OutOfMemory(std::string(MessageOf(status)));
}

void TensorBudget::GiveBack(int64_t bytes) {
  MemoryBudget::GiveBack(bytes);
  reservation_->RemoveTensors(bytes);
}

absl::Status CacheBudget::Take(int64_t bytes) {
  RAGTIME_RETURN_IF_ERROR(MemoryBudget::Take(bytes));
  absl::Status status = reservation_.AddTensors(bytes);
  if (!status.ok()) MemoryBudget::GiveBack(bytes);
  return status;
}

void CacheBudget::GiveBack(int64_t bytes) {
  MemoryBudget::GiveBack(bytes);
  reservation_.RemoveTensors(bytes);
}

absl::Status LoadBudget::Take(int64_t bytes) {
  const absl::MutexLock lock(&taking_);
  absl::Notification decided;
  absl::Status status;
  reservation_.Await({.tensors = used() + bytes}, /*spare=*/0,
                     MemoryPool::Reservation::IfBusy::kWait, [&](const absl::Status& outcome) {
                       status = outcome;
                       decided.Notify();
                     });
  decided.WaitForNotification();
  if (status.ok()) status = reservation_.AddTensors(bytes);
  reservation_.Try({}).IgnoreError();  // The tensors now hold what was reserved for them.
  return status.ok() ? MemoryBudget::Take(bytes) : OutOfMemory(std::string(MessageOf(status)));
}

void LoadBudget::GiveBack(int64_t bytes) {
  MemoryBudget::GiveBack(bytes);
  reservation_.RemoveTensors(bytes);
}

}  // namespace ragtime

#include "server/core/admission.h"

#include <gmock/gmock.h>

#include <deque>

#include "tests/status.h"

namespace ragtime {
namespace {

constexpr absl::StatusCode kExhausted = absl::StatusCode::kResourceExhausted;
constexpr int64_t kMiB = 1 << 20;

class AdmissionTest : public testing::Test {
 protected:
  // The request stays in the server if it is admitted.
  absl::Status Send(int connection, int model, int64_t bytes = kMiB) {
    Admission::Ticket& ticket = tickets_.emplace_back(admission_, &connections_[connection]);
    absl::Status status = ticket.Admit(&models_[model], bytes);
    if (!status.ok()) tickets_.pop_back();
    return status;
  }

  int SendUntilRefused(int connection, int model) {
    int admitted = 0;
    while (Send(connection, model).ok()) ++admitted;
    return admitted;
  }

  void Reserve(int64_t bytes) { Must(reservations_.emplace_back(pool_).Try({bytes})); }

  MemoryPool pool_{{.capacity = 1024 * kMiB, .queue_bytes = 64 * kMiB}};
  Admission admission_{640, pool_};
  std::deque<Admission::Ticket> tickets_;
  std::deque<MemoryPool::Reservation> reservations_;
  char connections_[100] = {};
  char models_[100] = {};
};

TEST_F(AdmissionTest, CountsRequestsUntilTheirTicketsAreGone) {
  EXPECT_EQ(SendUntilRefused(0, 0), 640);
  EXPECT_THAT(Send(0, 0), Fails(kExhausted, "640 requests"));
  EXPECT_TRUE(pool_.IsContended());
  tickets_.pop_front();
  EXPECT_EQ(admission_.requests(), 639);
  EXPECT_TRUE(Send(0, 0).ok());
}

TEST_F(AdmissionTest, AFloodLeavesPlacesForOtherConnectionsAndThenForOtherModels) {
  SendUntilRefused(0, 0);
  EXPECT_EQ(SendUntilRefused(1, 0), 10);
  for (int connection = 2; connection < 100; ++connection) SendUntilRefused(connection, 0);
  EXPECT_EQ(admission_.requests(), 680);
  EXPECT_EQ(SendUntilRefused(0, 1), 10);
  for (int model = 2; model < 100; ++model) SendUntilRefused(0, model);
  EXPECT_EQ(admission_.requests(), 720);
  EXPECT_THAT(Admission::Ticket(admission_, nullptr).CheckAnyModel(), Fails(kExhausted, "720"));
}

TEST_F(AdmissionTest, ARequestIsNotRefusedForThoseThatCameWhileItWasRead) {
  Admission::Ticket early(admission_, &connections_[0]);
  SendUntilRefused(0, 0);
  EXPECT_TRUE(early.Admit(&models_[0], 100 * kMiB).ok());
}

TEST_F(AdmissionTest, SmallRequestsKeepAQuarterOfTheBytes) {
  for (int i = 0; i < 10; ++i) Must(Send(0, 0));
  Reserve(500 * kMiB);
  for (int i = 0; i < 15; ++i) Reserve(kMiB);
  EXPECT_TRUE(Send(0, 0).ok());
  Reserve(kMiB);
  EXPECT_THAT(Send(0, 0), Fails(kExhausted, "bytes"));
  EXPECT_TRUE(Send(0, 1).ok());
  for (int i = 0; i < 8; ++i) Reserve(kMiB);
  EXPECT_THAT(Send(0, 1), Fails(kExhausted, "bytes"));
  EXPECT_TRUE(Send(0, 1, /*bytes=*/1000).ok());
  reservations_.pop_front();
  EXPECT_TRUE(Send(0, 0).ok());
}

}  // namespace
}  // namespace ragtime

#include "server/core/admission.h"

#include <gmock/gmock.h>

#include <latch>
#include <optional>

#include "tests/status.h"

namespace ragtime {
namespace {

using Ticket = Admission::Ticket;
constexpr absl::StatusCode kExhausted = absl::StatusCode::kResourceExhausted;

TEST(AdmissionTest, ReadsTakeTurnsAndAreRefusedOnceTheBytesAreTaken) {
  Admission admission({.limit = {10, 100}, .max_reads = 2, .read_timeout = absl::Hours(1)});
  std::deque<Ticket> tickets;
  std::string turns;
  for (int i = 0; i < 4; ++i) {
    tickets.emplace_back(admission).AwaitTurn(
        [&](const absl::Status& room) { turns += room.ok() ? 'y' : 'n'; });
  }
  EXPECT_EQ(turns, "yy");
  tickets[1].Hold(60);
  EXPECT_EQ(turns, "yyy");
  tickets[0].Hold(60);
  EXPECT_EQ(turns, "yyyn");
}

TEST(AdmissionTest, CountsRequestsAndBytesUntilATicketIsGone) {
  Admission admission({.limit = {2, 100}});
  std::optional<Ticket> first(admission);
  Ticket second(admission);
  ASSERT_TRUE(first->Enter().ok());
  first->Hold(100);
  EXPECT_THAT(second.Enter(), Fails(kExhausted, "100 bytes"));
  first->Hold(30);
  ASSERT_TRUE(second.Enter().ok());
  EXPECT_THAT(Ticket(admission).Enter(), Fails(kExhausted, "2 requests"));
  first.reset();
  EXPECT_EQ(admission.load().requests, 1);
  EXPECT_EQ(admission.load().bytes, 0);
}

TEST(AdmissionTest, StalledReadLosesItsTurnButMayStillFinish) {
  std::latch second_reads(1);
  Admission admission({.limit = {10, 100}, .max_reads = 1, .read_timeout = absl::Milliseconds(1)});
  Ticket stalled(admission);
  Ticket second(admission);
  stalled.AwaitTurn([](const absl::Status&) {});
  second.AwaitTurn([&](const absl::Status&) { second_reads.count_down(); });
  second_reads.wait();
  stalled.Hold(7);
  EXPECT_EQ(admission.load().bytes, 7);
}

TEST(AdmissionTest, ClosingAdmitsNoMoreAndSaysWhoIsLeft) {
  Admission admission({.limit = {10, 100}});
  std::optional<Ticket> inside(admission);
  ASSERT_TRUE(inside->Enter().ok());
  EXPECT_EQ(admission.Close(absl::ZeroDuration()), 1);
  EXPECT_THAT(Ticket(admission).Enter(), Fails(absl::StatusCode::kUnavailable, "stopping"));
  const std::jthread leaver([&] { inside.reset(); });
  EXPECT_EQ(admission.Close(absl::Hours(1)), 0);
}

}  // namespace
}  // namespace ragtime

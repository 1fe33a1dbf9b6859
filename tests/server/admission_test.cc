#include "server/admission.h"

#include <gmock/gmock.h>

#include <latch>

#include "tests/status.h"

namespace ragtime {
namespace {

constexpr absl::StatusCode kExhausted = absl::StatusCode::kResourceExhausted;

TEST(AdmissionTest, ReadsTakeTurns) {
  Admission admission({.reads = 2, .patience = absl::Hours(1)});
  Admission::Ticket tickets[4];
  std::string reads;
  for (int i = 0; i < 4; ++i) {
    ASSERT_TRUE(admission.Enter(tickets[i], [&, i] { reads += std::to_string(i); }).ok());
  }
  EXPECT_EQ(reads, "01");
  EXPECT_TRUE(admission.Received(tickets[1], 10).ok());
  EXPECT_EQ(reads, "012");
}

TEST(AdmissionTest, RefusesCallsBeforeReadingThem) {
  Admission admission({.calls = 1});
  Admission::Ticket first;
  Admission::Ticket second;
  int reads = 0;
  ASSERT_TRUE(admission.Enter(first, [&] { ++reads; }).ok());
  EXPECT_THAT(admission.Enter(second, [&] { ++reads; }), Fails(kExhausted, "1 requests"));
  EXPECT_EQ(reads, 1);
  ASSERT_TRUE(admission.Received(first, 0).ok());
  admission.Leave(first);
  EXPECT_TRUE(admission.Enter(second, [] {}).ok());
}

TEST(AdmissionTest, CountsBytesUntilACallLeaves) {
  Admission admission({.bytes = 100});
  Admission::Ticket tickets[3];
  for (Admission::Ticket& ticket : tickets) ASSERT_TRUE(admission.Enter(ticket, [] {}).ok());
  EXPECT_TRUE(admission.Received(tickets[0], 60).ok());
  EXPECT_THAT(admission.Received(tickets[1], 60), Fails(kExhausted, "60 more"));
  admission.Leave(tickets[1]);
  admission.Leave(tickets[0]);
  EXPECT_TRUE(admission.Received(tickets[2], 100).ok());
  EXPECT_THAT(admission.Enter(tickets[0], [] {}), Fails(kExhausted, "100 bytes"));
}

TEST(AdmissionTest, StalledReadLosesItsTurnButMayStillFinish) {
  std::latch second_reads(1);
  Admission::Ticket stalled;
  Admission::Ticket second;
  Admission admission({.reads = 1, .patience = absl::Milliseconds(1)});
  ASSERT_TRUE(admission.Enter(stalled, [] {}).ok());
  ASSERT_TRUE(admission.Enter(second, [&] { second_reads.count_down(); }).ok());
  second_reads.wait();
  EXPECT_TRUE(admission.Received(stalled, 1).ok());
}

}  // namespace
}  // namespace ragtime

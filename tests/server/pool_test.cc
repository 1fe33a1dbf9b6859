#include "server/memory/pool.h"

#include <gmock/gmock.h>

#include <deque>
#include <future>
#include <random>

#include "server/memory/budgets.h"
#include "tests/status.h"

namespace ragtime {
namespace {

using Reservation = MemoryPool::Reservation;
using IfBusy = Reservation::IfBusy;
using Outcome = std::future<absl::Status>;

constexpr absl::StatusCode kExhausted = absl::StatusCode::kResourceExhausted;
constexpr int64_t kMiB = 1 << 20;

// Large reservations may hold 150 MiB of this pool.
MemoryPool::Options Small() { return {.capacity = 160 * kMiB, .queue_bytes = 160 * kMiB}; }

Outcome Await(Reservation& reservation, int64_t bytes, IfBusy if_busy = IfBusy::kRefuse,
              int64_t spare = 0) {
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  reservation.Await({bytes}, spare, if_busy,
                    [promise](const absl::Status& status) { promise->set_value(status); });
  return promise->get_future();
}

bool IsWaiting(const Outcome& outcome) {
  return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::timeout;
}

TEST(MemoryPoolTest, TellsTooLargeFromBusy) {
  MemoryPool pool(Small());
  Reservation first(pool), second(pool);
  EXPECT_THAT(Await(first, 151 * kMiB).get(), Fails(kExhausted, "too large"));
  EXPECT_FALSE(pool.IsContended());
  Must(Await(first, 100 * kMiB).get());
  EXPECT_THAT(second.Try({100 * kMiB}), Fails(kExhausted, "busy"));
  EXPECT_TRUE(pool.IsContended());
}

TEST(MemoryPoolTest, TheOldestGoesFirstAndSmallOnesPass) {
  MemoryPool pool(Small());
  Reservation holder(pool), older(pool), younger(pool), small(pool);
  Must(Await(holder, 140 * kMiB).get());
  Outcome for_older = Await(older, 148 * kMiB);
  Outcome for_younger = Await(younger, 5 * kMiB);
  EXPECT_TRUE(Await(small, 4 * kMiB).get().ok());
  EXPECT_TRUE(IsWaiting(for_younger));

  Must(holder.Try({}));
  EXPECT_TRUE(for_older.get().ok());
  EXPECT_TRUE(IsWaiting(for_younger));
  Must(older.Try({}));
  EXPECT_TRUE(for_younger.get().ok());
}

TEST(MemoryPoolTest, LargeRequestsWaitWhileTheQueueHasItsBytes) {
  MemoryPool pool({.capacity = 160 * kMiB, .queue_bytes = 10 * kMiB});
  Reservation first(pool), second(pool);
  Must(Await(first, 20 * kMiB).get());
  Outcome outcome = Await(second, 20 * kMiB);
  EXPECT_TRUE(IsWaiting(outcome));
  EXPECT_TRUE(first.AddTensors(100 * kMiB).ok());
  Must(first.Try({9 * kMiB}));
  EXPECT_TRUE(outcome.get().ok());
}

TEST(MemoryPoolTest, WaitersThatBlockTheOldestAreRefusedYoungestFirst) {
  MemoryPool pool(Small());
  Reservation oldest(pool), middle(pool);
  std::optional<Reservation> youngest(pool);
  for (Reservation* each : {&oldest, &middle, &*youngest}) Must(each->Try({40 * kMiB}));
  Outcome for_oldest = Await(oldest, 100 * kMiB);
  Outcome for_middle = Await(middle, 100 * kMiB);
  EXPECT_THAT(Await(*youngest, 100 * kMiB).get(), Fails(kExhausted, "busy"));
  youngest.reset();
  EXPECT_TRUE(for_oldest.get().ok());
  Must(oldest.Try({}));
  EXPECT_TRUE(for_middle.get().ok());
}

TEST(MemoryPoolTest, ManySmallWaitersCountAsStuckToo) {
  MemoryPool pool(Small());
  Reservation oldest(pool);
  std::deque<Reservation> others;
  std::vector<Outcome> outcomes;
  Must(oldest.Try({100 * kMiB}));
  for (int i = 0; i < 5; ++i) {
    Must(others.emplace_back(pool).Try({4 * kMiB}));
    outcomes.push_back(Await(others.back(), 100 * kMiB));
  }
  Must(Await(oldest, 100 * kMiB, IfBusy::kWait, /*spare=*/500 * kMiB).get());
  EXPECT_EQ(oldest.needed_bytes(), 140 * kMiB);

  Outcome outcome = Await(oldest, 144 * kMiB);
  EXPECT_THAT(outcomes.back().get(), Fails(kExhausted, "busy"));
  others.pop_back();
  EXPECT_TRUE(outcome.get().ok());
  EXPECT_TRUE(IsWaiting(outcomes[3]));
  for (Reservation& each : others) each.Cancel(absl::CancelledError());
}

TEST(MemoryPoolTest, NobodyWaitsForParkedMemory) {
  MemoryPool pool({.capacity = 160 * kMiB, .queue_bytes = 10 * kMiB, .patience = absl::Hours(1)});
  Reservation earlier(pool), later(pool);
  Must(later.Try({60 * kMiB}));
  Outcome outcome = Await(earlier, 10 * kMiB, IfBusy::kWait, /*spare=*/500 * kMiB);
  later.Park(true);
  Must(outcome.get());
  EXPECT_EQ(earlier.needed_bytes(), 90 * kMiB);
  EXPECT_THAT(Await(earlier, 91 * kMiB).get(), Fails(kExhausted, "busy"));
}

TEST(MemoryPoolTest, AWaitEndsWithACancellationOrWithThePoolsPatience) {
  MemoryPool::Options options = Small();
  options.patience = absl::Milliseconds(1);
  MemoryPool impatient(options), patient(Small());
  Reservation holder(impatient), waiter(impatient), other_holder(patient), cancelled(patient);
  Must(holder.Try({100 * kMiB}));
  EXPECT_THAT(Await(waiter, 100 * kMiB).get(), Fails(kExhausted, "busy"));

  Must(other_holder.Try({100 * kMiB}));
  Outcome outcome = Await(cancelled, 100 * kMiB);
  cancelled.Cancel(absl::CancelledError("gone"));
  EXPECT_THAT(outcome.get(), Fails(absl::StatusCode::kCancelled, "gone"));
  EXPECT_THAT(Await(cancelled, 1).get(), Fails(absl::StatusCode::kCancelled, "gone"));
  EXPECT_EQ(patient.usage().wanted, 0);
}

TEST(MemoryPoolTest, ALongLineRefusesThoseThatNeedNotWait) {
  MemoryPool pool(Small());
  Reservation holder(pool);
  Must(holder.Try({100 * kMiB}));
  std::deque<Reservation> line;
  for (int i = 0; i < 64; ++i) ASSERT_TRUE(IsWaiting(Await(line.emplace_back(pool), 100 * kMiB)));
  EXPECT_THAT(Await(line.emplace_back(pool), 100 * kMiB).get(), Fails(kExhausted, "busy"));
  EXPECT_TRUE(IsWaiting(Await(line.emplace_back(pool), 100 * kMiB, IfBusy::kWait)));
  EXPECT_TRUE(Await(holder, 101 * kMiB).get().ok());
  for (Reservation& each : line) each.Cancel(absl::CancelledError());
}

TEST(MemoryPoolTest, TensorsUseTheirReservationAndThenWhatIsFree) {
  MemoryPool pool(Small());
  const auto reservation = std::make_shared<Reservation>(pool);
  Must(reservation->Try({.data = 10 * kMiB, .tensors = 50 * kMiB}));
  const auto budget = std::make_shared<TensorBudget>(reservation);
  Charge charge = Must(Charge::Make(budget, 50 * kMiB));
  EXPECT_EQ(pool.usage().held, 60 * kMiB);
  Must(charge.Resize(140 * kMiB));
  EXPECT_EQ(pool.usage().held, 150 * kMiB);
  EXPECT_TRUE(IsOutOfMemory(charge.Resize(141 * kMiB)));
  EXPECT_EQ(budget->wanted(), 141 * kMiB);
  Must(charge.Resize(0));
  EXPECT_EQ(pool.usage().held, 60 * kMiB);
}

TEST(MemoryPoolTest, WeightsWaitForRequestsAndThenLeaveThemLess) {
  MemoryPool pool(Small());
  const auto weights = std::make_shared<LoadBudget>(pool);
  EXPECT_THAT(Charge::Make(weights, 151 * kMiB), Fails(kExhausted, "weights are too large"));
  Reservation running(pool), waiting(pool);
  Must(running.Try({100 * kMiB}));
  Outcome outcome = Await(waiting, 100 * kMiB);
  auto loading =
      std::async(std::launch::async, [&] { return Must(Charge::Make(weights, 100 * kMiB)); });
  while (pool.usage().wanted < 200 * kMiB) std::this_thread::yield();
  Must(running.Try({}));
  const Charge charge = loading.get();
  EXPECT_THAT(outcome.get(), Fails(kExhausted, "too large"));
  EXPECT_EQ(pool.usage().weights, 100 * kMiB);
}

TEST(MemoryPoolTest, NobodyWaitsForStateAndSmallRequestsKeepTheirRoom) {
  MemoryPool pool(Small());
  Reservation state(pool, Reservation::For::kState), large(pool), small(pool);
  Must(state.AddTensors(100 * kMiB));
  EXPECT_THAT(Await(large, 60 * kMiB).get(), Fails(kExhausted, "busy"));
  Must(state.AddTensors(50 * kMiB));
  EXPECT_THAT(state.AddTensors(1), Fails(kExhausted, "busy"));
  Must(Await(small, 4 * kMiB).get());
  EXPECT_EQ(pool.usage().state, 150 * kMiB);
}

// Each request grows in two steps while it holds the first, which is how a deadlock would come
// about.
TEST(MemoryPoolTest, RandomRequestsStayWithinTheCapacityAndAllEnd) {
  MemoryPool pool({.capacity = 160 * kMiB, .queue_bytes = 80 * kMiB, .patience = absl::Hours(1)});
  std::atomic<int64_t> held = 0;
  std::atomic<int> served = 0;
  const auto client = [&](int seed) {
    std::mt19937 random(seed);
    for (int i = 0; i < 200; ++i) {
      Reservation reservation(pool);
      int64_t mine = 0;
      for (int step = 0; step < 2; ++step) {
        const int64_t more = std::uniform_int_distribution<int64_t>(1, 75 * kMiB)(random);
        if (!Await(reservation, mine + more).get().ok()) break;
        mine += more;
        EXPECT_LE(held += more, 160 * kMiB);
        served += step;
        std::this_thread::yield();
      }
      held -= mine;
    }
  };
  {
    std::vector<std::jthread> clients;
    while (clients.size() < 8) clients.emplace_back(client, clients.size());
  }
  EXPECT_GT(served, 200);
  EXPECT_EQ(pool.usage().held, 0);
}

}  // namespace
}  // namespace ragtime

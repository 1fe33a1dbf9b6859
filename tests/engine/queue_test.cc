// The order in which the queue hands out work. Times are given to it, and never measured.

#include "engine/scheduler/queue.h"

#include <gmock/gmock.h>

#include <deque>

#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

std::shared_ptr<const Model> ModelOfTenRows() {
  GraphBuilder g;
  return g.Load(g("Neg", {g.Input("x", DType::kInt64, {1, GraphBuilder::kAny})}), {.max_rows = 10});
}

class QueueTest : public testing::Test {
 protected:
  Request RequestOf(int items, int64_t rows, const Queueing& queueing = {}) const {
    const Item item = {Tensor::Of<int64_t>({1, rows}, std::vector<int64_t>(rows))};
    return {model_, std::vector(items, item), {{0}}, true, queueing};
  }

  Request OtherRequestOf(int items, int64_t rows) const {
    Request request = RequestOf(items, rows);
    request.model = other_;
    return request;
  }

  static std::shared_ptr<Job> JobOf(Request request) {
    return std::make_shared<Job>(std::move(request), 1 << 20, [](const auto&...) {});
  }

  std::shared_ptr<Job> Push(char name, Request request) {
    std::shared_ptr<Job> job = JobOf(std::move(request));
    EXPECT_TRUE(queue_.Push(job).ok());
    names_[job] = name;
    return job;
  }

  // Spells a minibatch with one letter for each item.
  std::string Names(const Minibatch& minibatch) const {
    std::string names;
    for (const Minibatch::Member& member : minibatch.members) names += names_.at(member.job);
    return names;
  }

  // Pretends that the minibatch ran for this long.
  std::string Run(const Minibatch& minibatch, Clock::duration time) {
    now_ += time;
    queue_.Charge(minibatch, time);
    queue_.Finish(minibatch, {.thread_time = time});
    return Names(minibatch);
  }

  std::vector<std::string> RunAll(Clock::duration each = 1ms) {
    std::vector<std::string> minibatches;
    while (queue_.ready()) minibatches.push_back(Run(queue_.Take(now_), each));
    return minibatches;
  }

  const std::shared_ptr<const Model> model_ = ModelOfTenRows();
  const std::shared_ptr<const Model> other_ = ModelOfTenRows();
  Queue queue_{/*max_items=*/1000, /*threads=*/1};
  Clock::time_point now_ = Clock::now();
  std::map<std::shared_ptr<Job>, char> names_;
};

TEST_F(QueueTest, LargeRequestsFinishOldestFirst) {
  for (const char name : {'a', 'b', 'c'}) Push(name, RequestOf(5, 5));
  EXPECT_THAT(RunAll(), ElementsAre("aa", "aa", "ab", "bb", "bb", "cc", "cc", "c"));
}

TEST_F(QueueTest, SizeClassesTakeTurnsSoThatNoneStarves) {
  Push('H', RequestOf(5, 10));
  Push('L', RequestOf(2, 10));
  for (const char name : {'a', 'b', 'c'}) Push(name, RequestOf(1, 10));
  EXPECT_THAT(RunAll(), ElementsAre("a", "L", "H", "b", "L", "H", "c", "H", "H", "H"));
}

TEST_F(QueueTest, ModelsShareByTime) {
  Push('s', RequestOf(500, 10));
  Push('q', OtherRequestOf(500, 10));
  int slow = 0;
  for (int i = 0; i < 10 * 21; ++i) {
    const Minibatch minibatch = queue_.Take(now_);
    const bool is_slow = Names(minibatch) == "s";
    slow += int{is_slow};
    Run(minibatch, is_slow ? 20ms : 1ms);
  }
  EXPECT_EQ(slow, 10);
}

TEST_F(QueueTest, IdleModelSavesUpNoTime) {
  Push('a', RequestOf(102, 10));
  for (int i = 0; i < 100; ++i) Run(queue_.Take(now_), 1ms);
  Push('b', OtherRequestOf(3, 10));
  EXPECT_THAT(RunAll(), ElementsAre("a", "b", "a", "b", "b"));
}

TEST_F(QueueTest, EachModelHasItsOwnLimit) {
  Push('a', RequestOf(1000, 1));
  EXPECT_THAT(queue_.Push(JobOf(RequestOf(1, 1))),
              Fails(absl::StatusCode::kResourceExhausted, "at most 1000"));
  Push('b', OtherRequestOf(1000, 1));
}

TEST_F(QueueTest, RequestThatRunsAloneHasOneMinibatchAtATimeAndNoCompany) {
  Request alone = RequestOf(3, 4);
  alone.runs_alone = true;
  Push('a', RequestOf(1, 1));
  Push('X', alone);
  EXPECT_EQ(Run(queue_.Take(now_), 1ms), "a");
  const Minibatch first = queue_.Take(now_);
  EXPECT_FALSE(queue_.ready());
  EXPECT_EQ(queue_.WaitingItems(*model_), 1);
  Push('b', RequestOf(3, 4));
  EXPECT_EQ(Run(first, 1ms), "XX");
  EXPECT_THAT(RunAll(), ElementsAre("X", "bb", "b"));
}

TEST_F(QueueTest, RequestThatRunsAloneCanBeRemovedBetweenItsMinibatches) {
  Request alone = RequestOf(3, 10);
  alone.runs_alone = true;
  const std::shared_ptr<Job> job = Push('X', alone);
  const Minibatch first = queue_.Take(now_);
  queue_.Remove(*job);
  Run(first, 1ms);
  EXPECT_FALSE(queue_.ready());
  EXPECT_EQ(queue_.WaitingItems(*model_), 0);
}

TEST_F(QueueTest, OnlyRequestsThatHaveNotStartedExpire) {
  Push('a', RequestOf(2, 10, {.timeout = 1h}));
  const std::shared_ptr<Job> waiting = Push('b', RequestOf(2, 10, {.timeout = 1h}));
  Push('c', RequestOf(2, 10, {.timeout = 3h}));
  Run(queue_.Take(now_), 2h);
  EXPECT_THAT(queue_.TakeExpired(now_), ElementsAre(waiting));
  EXPECT_THAT(RunAll(), ElementsAre("a", "c", "c"));
}

// The jobs read the real clock when they are made, so these tests count in hours.
TEST_F(QueueTest, LateRequestsWaitForTheOthersAndThenGoNewestFirst) {
  Push('-', RequestOf(1, 10));
  RunAll(1h);
  Push('a', RequestOf(1, 10, {.deadline = now_ + 1h}));
  Push('b', RequestOf(1, 10, {.deadline = now_ + 1h}));
  Push('c', RequestOf(1, 10, {.deadline = now_ + 10h}));
  Push('d', RequestOf(1, 10));
  EXPECT_THAT(RunAll(1h), ElementsAre("c", "d", "b", "a"));
}

TEST_F(QueueTest, AtTenTimesCapacityNearlyAllWorkIsInTime) {
  constexpr int kMinibatches = 200;
  constexpr int kMinibatchesInRequest = 2;
  std::deque<std::shared_ptr<Job>> by_deadline;
  std::map<std::shared_ptr<Job>, int> minibatches_in_time;
  for (int i = 0; i < kMinibatches; ++i) {
    while (!by_deadline.empty() && by_deadline.front()->request().queueing.deadline <= now_) {
      queue_.Remove(*by_deadline.front());
      by_deadline.pop_front();
    }
    for (int j = 0; j < 10 / kMinibatchesInRequest; ++j) {
      by_deadline.push_back(
          Push('a', RequestOf(kMinibatchesInRequest, 10, {.deadline = now_ + 50h})));
    }
    const Minibatch minibatch = queue_.Take(now_);
    Run(minibatch, 1h);
    if (now_ <= minibatch.leader().queueing.deadline)
      ++minibatches_in_time[minibatch.members[0].job];
  }
  const auto in_time = std::ranges::count_if(minibatches_in_time, [&](const auto& entry) {
    return entry.second == kMinibatchesInRequest;
  });
  EXPECT_GE(in_time * kMinibatchesInRequest, kMinibatches - 1);
}

TEST_F(QueueTest, OnlyAShorterMinibatchOfAnotherModelPreempts) {
  Push('-', OtherRequestOf(1, 10));
  RunAll(40ms);
  Push('a', RequestOf(1, 10));
  const Minibatch running = queue_.Take(now_);
  Push('b', OtherRequestOf(1, 10));
  queue_.Charge(running, 79ms);
  EXPECT_EQ(Names(queue_.TakeFromOtherModels(running, 79ms, now_)), "");
  EXPECT_EQ(Names(queue_.TakeFromOtherModels(running, 81ms, now_)), "b");
}

TEST_F(QueueTest, ModelThatIsAheadInTimeDoesNotPreempt) {
  Push('a', RequestOf(2, 100));
  const Minibatch running = queue_.Take(now_);
  Push('b', OtherRequestOf(1, 10));
  Push('c', OtherRequestOf(1, 10));
  EXPECT_EQ(Run(queue_.TakeFromOtherModels(running, 1ms, now_), 5ms), "b");
  queue_.Charge(running, 4ms);
  EXPECT_EQ(Names(queue_.TakeFromOtherModels(running, 5ms, now_)), "");
  queue_.Charge(running, 1ms);
  EXPECT_EQ(Names(queue_.TakeFromOtherModels(running, 6ms, now_)), "c");
}

TEST_F(QueueTest, SmallMinibatchYieldsToItsOwnModelOnceItIsOverdue) {
  Push('-', RequestOf(1, 1));
  RunAll(1ms);
  Push('a', RequestOf(1, 1));
  const Minibatch running = queue_.Take(now_);
  Push('b', RequestOf(1, 1));
  EXPECT_EQ(Names(queue_.TakeFromSameModel(running, 10ms, now_)), "");
  EXPECT_EQ(Names(queue_.TakeFromSameModel(running, 60ms, now_)), "b");
}

TEST_F(QueueTest, StoppedItemRunsAgainWithoutCompany) {
  Push('a', RequestOf(1, 1));
  Push('b', RequestOf(1, 1));
  const Minibatch both = queue_.Take(now_);
  queue_.Finish(both, {.thread_time = 1s, .complete = false, .stopped = {both.members[0]}});
  Push('c', RequestOf(1, 1));
  const Minibatch again = queue_.Take(now_);
  EXPECT_EQ(Names(again), "a");
  EXPECT_EQ(again.expected, 1s);
  EXPECT_THAT(RunAll(), ElementsAre("c"));

  queue_.Finish(again, {.thread_time = 1s, .complete = false, .stopped = again.members});
  Push('d', RequestOf(100, 1));  // It is of the same size class.
  EXPECT_EQ(RunAll().front(), "a");
}

// A queue for 64 threads, whose model has eight minibatches running.
class ManyThreadsTest : public QueueTest {
 protected:
  void Start(int64_t cache_bytes) {
    wide_.emplace(/*max_items=*/1000, /*threads=*/64, cache_bytes);
    for (int i = 0; i < 8; ++i) {
      Add(1);
      running_.push_back(wide_->Take(now_));
      ASSERT_FALSE(running_.back().empty());
    }
  }

  void Add(int64_t rows) {
    Request request = RequestOf(1, rows);
    request.model = heavy_;
    Must(wide_->Push(JobOf(std::move(request))));
  }

  const std::shared_ptr<const Model> heavy_ = [] {
    GraphBuilder g;
    const ValueId ids = g.Input("ids", DType::kInt64, {1, GraphBuilder::kAny});
    return g.Load(g("Gather", {g.Weights({64, 64}), ids}), {.max_rows = 10});
  }();
  std::optional<Queue> wide_;
  std::vector<Minibatch> running_;
};

TEST_F(ManyThreadsTest, WeightsThatFitTheCacheAreNeverHeldBack) {
  Start(/*cache_bytes=*/1 << 20);
  Add(1);
  EXPECT_FALSE(wide_->holds_back());
  EXPECT_EQ(wide_->Take(now_).rows, 1);
}

TEST_F(ManyThreadsTest, LargerWeightsWaitForAFullMinibatch) {
  Start(/*cache_bytes=*/1 << 10);
  for (int i = 0; i < 9; ++i) Add(1);
  EXPECT_TRUE(wide_->holds_back());
  EXPECT_TRUE(wide_->Take(now_).empty());
  Add(1);
  EXPECT_EQ(wide_->Take(now_).rows, 10);
  EXPECT_FALSE(wide_->holds_back());
}

TEST_F(ManyThreadsTest, HeldItemsStartWhenAMinibatchEndsOrAThreadIsSpare) {
  Start(/*cache_bytes=*/1 << 10);
  Add(2);
  wide_->Finish(running_[0], {});
  EXPECT_EQ(wide_->Take(now_).rows, 2);
  Add(3);
  EXPECT_FALSE(wide_->ready());
  EXPECT_EQ(wide_->TakeHeldBack(now_).rows, 3);
}

TEST_F(ManyThreadsTest, HeldModelHoldsNoOtherBack) {
  Start(/*cache_bytes=*/1 << 10);
  Add(1);
  Must(wide_->Push(JobOf(OtherRequestOf(1, 4))));
  EXPECT_EQ(wide_->Take(now_).rows, 4);
}

}  // namespace
}  // namespace ragtime

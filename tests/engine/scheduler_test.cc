#include "engine/scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <latch>
#include <optional>

#include "engine/scheduler/preemption.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

constexpr int64_t kTableRows = 10;

// Computes for a few steps, and only then looks its ids up in a table.
std::shared_ptr<const Model> LateLookup(int64_t max_rows) {
  GraphBuilder g;
  const ValueId ids = g.Input("ids", DType::kInt64, {1, GraphBuilder::kAny});
  const ValueId same = g("Neg", {g("Neg", {ids})});
  return g.Load(g("Tanh", {g("Gather", {g.Weights({kTableRows, 4}), same})}),
                {.max_rows = max_rows});
}

Item Ids(int64_t length, int64_t id = 0) {
  return {Tensor::Of<int64_t>({1, length}, std::vector<int64_t>(length, id))};
}

// Holds the only worker until Finish, so that what shares a minibatch does not depend on timing.
class SchedulerTest : public testing::Test {
 protected:
  void Start(const Scheduler::Options& options = {}) {
    scheduler_.emplace(options);
    scheduler_->Submit({model_, {Ids(1)}, {{0}}}, [this](const auto&...) {
      held_.count_down();
      released_.wait();
    });
    held_.wait();
  }

  std::shared_ptr<Job> Submit(const std::string& name, std::vector<Item> items,
                              const Queueing& queueing = {},
                              const std::shared_ptr<const Model>& model = nullptr) {
    Request request = {model ? model : model_, std::move(items), {{0}}, true, queueing};
    request.observer = [this](const Minibatch& minibatch, StepTimes) {
      rows_.push_back(minibatch.rows);
    };
    return scheduler_->Submit(std::move(request),
                              [this, name](absl::StatusOr<Results> results, Clock::duration) {
                                order_.push_back(name);
                                answers_[name] = std::move(results);
                              });
  }

  void Finish() {
    released_.count_down();
    scheduler_.reset();
  }

  const std::shared_ptr<const Model> model_ = LateLookup(10);
  std::optional<Scheduler> scheduler_;
  std::latch held_{1};
  std::latch released_{1};
  std::vector<int64_t> rows_;  // Of each minibatch, as it ends.
  std::vector<std::string> order_;
  std::map<std::string, absl::StatusOr<Results>> answers_;
};

TEST_F(SchedulerTest, PacksWhatWaitsUpToTheBudget) {
  Start();
  for (const int64_t length : {3, 4, 3, 9, 2}) Submit("", {Ids(length)});
  Finish();
  EXPECT_THAT(rows_, ElementsAre(10, 9, 2));
}

TEST_F(SchedulerTest, RequestsHearWhenAllOfTheirMinibatchAreAnswered) {
  Start();
  for (const char* name : {"a", "b"}) {
    Request request = {model_, {Ids(1)}, {{0}}};
    request.after_answers = [this] { order_.emplace_back("after"); };
    scheduler_->Submit(std::move(request),
                       [=, this](const auto&...) { order_.emplace_back(name); });
  }
  Finish();
  EXPECT_THAT(order_, ElementsAre("a", "b", "after", "after"));
}

TEST_F(SchedulerTest, SmallRequestDoesNotWaitForALargeOne) {
  Start();
  Submit("large", std::vector(40, Ids(5)));
  Submit("small", {Ids(1)});
  Finish();
  EXPECT_THAT(order_, ElementsAre("small", "large"));
  EXPECT_EQ(rows_.front(), 1);
  EXPECT_EQ(Must(answers_["large"])[0].size(), 40);
}

TEST_F(SchedulerTest, BulkRequestsShareMinibatchesOnlyWithEachOther) {
  Start();
  Submit("small", {Ids(1)});
  Submit("first", std::vector(15, Ids(3)));
  Submit("also small", {Ids(2)});
  Submit("second", std::vector(7, Ids(7)));
  Finish();
  EXPECT_THAT(absl::MakeSpan(rows_).first(3), ElementsAre(3, 9, 9));
}

TEST_F(SchedulerTest, BulkRequestDoesNotGiveWayToALowerPriority) {
  Start();
  Submit("urgent", std::vector(10, Ids(5)), {.priority = 1});
  Submit("ordinary", {Ids(1)});
  Finish();
  EXPECT_THAT(order_, ElementsAre("urgent", "ordinary"));
}

TEST_F(SchedulerTest, ItemOverBudgetRunsAloneAndGivesWay) {
  Start();
  Submit("long", {Ids(500)});
  Submit("short", {Ids(2)});
  Finish();
  EXPECT_THAT(rows_, ElementsAre(2, 500));
  EXPECT_EQ(Must(answers_["long"])[0][0].shape(), (Shape{1, 500, 4}));
}

TEST_F(SchedulerTest, RequestThatRunsAloneSharesNoMinibatch) {
  Start();
  Submit("before", {Ids(1)});
  Request request = {model_, std::vector(3, Ids(4)), {{0}}};
  request.runs_alone = true;
  request.observer = [this](const Minibatch& minibatch, StepTimes) {
    rows_.push_back(minibatch.rows);
  };
  scheduler_->Submit(std::move(request), [](const auto&...) {});
  Submit("after", {Ids(2)});
  Finish();
  EXPECT_THAT(rows_, testing::UnorderedElementsAre(3, 8, 4));
}

TEST_F(SchedulerTest, RequestThatRunsOutOfMemoryHoldsNoneWhenItIsAnswered) {
  Start({.arena_bytes = 0});
  const auto heap = std::make_shared<MemoryBudget>(600);
  Request request = {model_, std::vector(4, Ids(10)), {{0}}};
  request.heap_budget = heap;
  scheduler_->Submit(std::move(request), [&](const absl::StatusOr<Results>& results, auto) {
    EXPECT_TRUE(IsOutOfMemory(results.status()));
    EXPECT_EQ(heap->used(), 0);
    order_.emplace_back("answered");
  });
  Finish();
  EXPECT_THAT(order_, ElementsAre("answered"));
}

TEST_F(SchedulerTest, ItemThatFailsInMidRunFailsOnlyItsRequest) {
  Start();
  Submit("before", {Ids(2, 3)});
  Submit("bad", {Ids(1), Ids(2, kTableRows)});
  Submit("after", {Ids(1), Ids(1), Ids(2, 3)});
  Finish();
  EXPECT_THAT(rows_, ElementsAre(9));
  EXPECT_THAT(answers_["bad"],
              Fails(StatusCode::kInvalidArgument,
                    R"(input "ids", sequence 1: index 10 is outside the 10 rows)"));
  EXPECT_TRUE(Must(answers_["before"])[0][0] == Must(answers_["after"])[0][2]);
}

TEST_F(SchedulerTest, FailureDropsTheRestOfItsRequest) {
  Start();
  Submit("bad", std::vector(50, Ids(10, -99)));
  Finish();
  EXPECT_THAT(rows_, ElementsAre(10));
  EXPECT_THAT(order_, ElementsAre("bad"));
}

TEST_F(SchedulerTest, MemoryIsChargedToItsOwnRequest) {
  Start({.max_request_bytes = 150});
  Submit("greedy", {Ids(8)});
  Submit("modest", {Ids(2)});
  Finish();
  EXPECT_THAT(rows_, ElementsAre(10));
  EXPECT_THAT(answers_["greedy"], Fails(StatusCode::kResourceExhausted, "150"));
  EXPECT_TRUE(answers_["modest"].ok());
}

TEST_F(SchedulerTest, FullQueueRefusesAndCancellingMakesRoom) {
  Start({.max_waiting_items = 3});
  const std::shared_ptr<Job> first = Submit("first", std::vector(3, Ids(1)));
  Submit("refused", {Ids(1)});
  scheduler_->Cancel(*first, absl::CancelledError("gone"));
  scheduler_->Cancel(*first, absl::CancelledError("again"));
  Submit("admitted", {Ids(7)});
  Finish();
  EXPECT_THAT(order_, ElementsAre("refused", "first", "admitted"));
  EXPECT_THAT(answers_["refused"], Fails(StatusCode::kResourceExhausted, "at most 3"));
  EXPECT_THAT(answers_["first"], Fails(StatusCode::kCancelled, "gone"));
  EXPECT_THAT(rows_, ElementsAre(7));
}

TEST_F(SchedulerTest, LowerPriorityOnlyFillsWhatHigherLeaves) {
  Start();
  Submit("background", {Ids(2)}, {.priority = 200});
  Submit("ordinary", {Ids(4)});
  Submit("urgent", std::vector(3, Ids(5)), {.priority = 1});
  EXPECT_EQ(scheduler_->WaitingItems(*model_), 5);
  Finish();
  EXPECT_THAT(order_, ElementsAre("urgent", "ordinary", "background"));
  EXPECT_THAT(rows_, ElementsAre(10, 9, 2));
}

TEST_F(SchedulerTest, RequestThatWaitsPastItsTimeoutNeverRuns) {
  Start();
  Submit("patient", {Ids(3)}, {.timeout = std::chrono::hours(1)});
  Submit("hasty", {Ids(2)}, {.timeout = std::chrono::nanoseconds(1)});
  Finish();
  EXPECT_THAT(answers_["hasty"], Fails(StatusCode::kDeadlineExceeded, "timeout"));
  EXPECT_THAT(rows_, ElementsAre(3));
}

TEST_F(SchedulerTest, EachPriorityHasItsOwnLimit) {
  Start();
  Submit("first", {Ids(1)}, {.max_waiting = 1});
  Submit("second", {Ids(1)}, {.max_waiting = 1});
  Submit("urgent", {Ids(1)}, {.priority = 1, .max_waiting = 1});
  Finish();
  EXPECT_THAT(answers_["second"], Fails(StatusCode::kResourceExhausted, "max_queue_size"));
  EXPECT_THAT(rows_, ElementsAre(2));
}

TEST(SchedulerRaceTest, EachRequestIsAnsweredOnceThoughCancellingRacesFinishing) {
  const auto model = LateLookup(16);
  std::vector<std::atomic<int>> answers(3000);
  {
    Scheduler scheduler({.threads = 3});
    std::shared_ptr<Job> last;
    for (std::atomic<int>& count : answers) {
      auto job = scheduler.Submit({model, std::vector(3, Ids(5)), {{0}}},
                                  [&](const auto&...) { ++count; });
      if (last != nullptr) scheduler.Cancel(*last, absl::CancelledError());
      last = std::move(job);
    }
  }
  EXPECT_EQ(std::ranges::count(answers, 1, [](const auto& count) { return count.load(); }), 3000);
}

// Drives a Preemption as the scheduler does, on a clock that moves only when it is told to.
class FakeWorker {
 public:
  explicit FakeWorker(int yield_ratio) : preemption_(yield_ratio) {}

  // Runs one step, and then yields to as many as it may of `waiting` minibatches, which take
  // `each_ms` each. Returns how many of them ran.
  int StepAndYield(int step_ms, int waiting, int each_ms) {
    const Clock::time_point start = now_;
    now_ += std::chrono::milliseconds(step_ms);
    preemption_.Pause(start, now_);
    int ran = 0;
    while (ran < waiting && preemption_.MayYield(now_)) {
      now_ += std::chrono::milliseconds(each_ms);
      ++ran;
    }
    preemption_.Resume(now_);
    return ran;
  }

 private:
  Preemption preemption_;
  Clock::time_point now_;
};

constexpr int kMany = 1000;

TEST(PreemptionTest, RatioOfZeroNeverYields) {
  FakeWorker worker(/*yield_ratio=*/0);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/500, kMany, /*each_ms=*/1), 0);
}

TEST(PreemptionTest, YieldsForTheRatioTimesTheLastStep) {
  FakeWorker worker(/*yield_ratio=*/15);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/2, kMany, /*each_ms=*/1), 30);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/1, kMany, /*each_ms=*/1), 15);
}

TEST(PreemptionTest, UnusedCreditIsLost) {
  FakeWorker worker(/*yield_ratio=*/1);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/100, /*waiting=*/1, /*each_ms=*/1), 1);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/3, kMany, /*each_ms=*/1), 3);
}

TEST(PreemptionTest, LaterStepsRepayAPauseThatOverran) {
  FakeWorker worker(/*yield_ratio=*/1);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/2, kMany, /*each_ms=*/10), 1);  // 8 ms over.
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/5, kMany, /*each_ms=*/1), 0);
  EXPECT_EQ(worker.StepAndYield(/*step_ms=*/5, kMany, /*each_ms=*/1), 2);
}

TEST(PreemptionTest, KeepsItsShareUnderConstantLoad) {
  FakeWorker worker(/*yield_ratio=*/15);
  int ran = 0;
  for (int step = 0; step < 400; ++step) {
    ran += worker.StepAndYield(/*step_ms=*/1, kMany, /*each_ms=*/40);
  }
  EXPECT_EQ(ran * 40, 15 * 400);
}

TEST(BudgetTest, CountsTheFramesOfRawSamples) {
  const auto budget = [](int64_t channels) {
    GraphBuilder g;
    const ValueId x = g.Input("x", DType::kFloat32, {1, channels, GraphBuilder::kAny});
    return g.Load(g("Conv", {x, g.Weights({4, channels, 20})}, {{"strides", Shape{10}}}))
        ->max_rows();
  };
  EXPECT_EQ(budget(1), 10 * budget(2));
}

TEST(BudgetTest, ShrinksAsRowsGrowWider) {
  const auto budget = [](int64_t width) {
    GraphBuilder g;
    const ValueId x = g.Input("x", DType::kFloat32, {1, GraphBuilder::kAny, 1});
    return g.Load(g("MatMul", {x, g.Weights({1, width})}))->max_rows();
  };
  EXPECT_EQ(budget(8), kUsualRows);
  EXPECT_EQ(budget(1 << 16), kLeastRows);
}

}  // namespace
}  // namespace ragtime

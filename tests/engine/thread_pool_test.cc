// What the pool does is counted, and never timed.

#include "engine/scheduler/thread_pool.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <map>

namespace ragtime {
namespace {

using Worker = ThreadPool::Worker;

template <typename Condition>
void Await(const Condition& condition) {
  while (!condition()) std::this_thread::yield();
}

// For each of the pool's threads, the kernel's count of how often it has gone to sleep.
using Sleeps = std::map<std::filesystem::path, std::string>;

// Returns nothing if one of the threads is awake.
Sleeps CountSleeps() {
  Sleeps sleeps;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::map<std::string, std::string> status;
    std::ifstream file(thread.path() / "status");
    for (std::string key; std::getline(file, key, ':');) std::getline(file >> std::ws, status[key]);
    if (status["Name"] != "ragtime-worker") continue;
    if (!status["State"].starts_with('S')) return {};
    sleeps[thread.path()] = status["voluntary_ctxt_switches"];
  }
  return sleeps;
}

Sleeps AwaitAllAsleep() {
  Sleeps last;
  Await([&] {
    const Sleeps earlier = std::exchange(last, CountSleeps());
    return !last.empty() && last == earlier;
  });
  return last;
}

// A pool that runs one task at a time, and counts how often its threads look for one. In the server
// such a look takes the queue's lock.
class ThreadPoolTest : public testing::TestWithParam<int> {
 protected:
  using Task = std::function<void(Worker&)>;

  ThreadPoolTest() {
    AwaitIdle();
    looks_ = 0;
  }

  int threads() const { return GetParam(); }
  // The pool's own count orders nothing, so `unfinished_` is what makes a task's writes visible.
  void AwaitIdle() {
    Await([&] { return unfinished_ == 0 && pool_.idle() == threads(); });
  }

  // The task must outlive its run.
  void Start(const Task& task) {
    ++unfinished_;
    waiting_ = &task;
    pool_.Wake();
    Await([&] { return waiting_ == nullptr; });
  }
  void Run(const Task& task) {
    Start(task);
    AwaitIdle();
  }

  // Runs a loop that ends only if each of its parts has a thread of its own.
  static void Meet(Worker& worker, int parts, const std::function<void(int thread)>& visit) {
    std::latch all_inside(parts);
    const auto body = [&](int thread, int64_t /*part*/) {
      visit(thread);
      all_inside.arrive_and_wait();
      return true;
    };
    worker.Share({.count = parts, .parts = parts, .threads = parts}, body, [] {});
  }

  std::atomic<const Task*> waiting_ = nullptr;
  std::atomic<int> unfinished_ = 0;
  std::atomic<int> looks_ = 0;
  std::atomic<int> spare_looks_ = 0;
  ThreadPool pool_{GetParam(), /*arena_bytes=*/0, [this](Worker& worker, bool is_spare) {
                     ++(is_spare ? spare_looks_ : looks_);
                     const Task* task = waiting_.exchange(nullptr);
                     if (task == nullptr) return false;
                     (*task)(worker);
                     --unfinished_;
                     return true;
                   }};
};

TEST_P(ThreadPoolTest, IdleThreadsHelpWithALoop) {
  std::vector<int> visits(threads());
  Run([&](Worker& worker) {
    EXPECT_EQ(worker.width(), threads());
    Meet(worker, threads(), [&](int thread) { ++visits[thread]; });
  });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST_P(ThreadPoolTest, ALoopMayAskForMoreThreadsThanThereAre) {
  const int parts = 2 * threads();
  std::vector<int> runs(parts);
  const auto body = [&](int /*thread*/, int64_t part) { return ++runs[part] > 0; };
  Run([&](Worker& worker) {
    worker.Share({.count = parts, .parts = parts, .threads = parts}, body, [] {});
  });
  EXPECT_THAT(runs, testing::Each(1));
}

// One look finds the task, and one more finds nothing after it.
TEST_P(ThreadPoolTest, EachTaskCostsTwoLooksAtAnySize) {
  for (int i = 0; i < 50; ++i) Run([](Worker&) {});
  EXPECT_EQ(looks_, 2 * 50);
  EXPECT_EQ(spare_looks_, 0);
}

TEST_P(ThreadPoolTest, LoopsOfTwoPartsWakeTwoThreadsAtAnySize) {
  const Sleeps before = AwaitAllAsleep();
  Run([&](Worker& worker) {
    for (int i = 0; i < 100; ++i) Meet(worker, 2, [](int) {});
  });
  const Sleeps after = AwaitAllAsleep();
  ASSERT_EQ(after.size(), threads());
  const auto woke = [&](const auto& thread) { return thread.second != before.at(thread.first); };
  EXPECT_EQ(std::ranges::count_if(after, woke), 2);
  EXPECT_EQ(looks_, 2);
}

TEST_P(ThreadPoolTest, NewWorkCallsOneHelperAwayWhichThenComesBack) {
  std::vector<std::atomic<bool>> has_helped(threads());
  std::atomic<bool> is_over = false;
  const Task endless = [&](Worker& worker) {
    constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();
    const auto spin = [&](int thread, int64_t /*part*/) {
      has_helped[thread] = true;
      std::this_thread::yield();
      return !is_over;
    };
    worker.Share({.count = kEndless, .parts = kEndless, .threads = threads()}, spin, [] {});
  };
  const auto await_all_helping = [&] {
    for (std::atomic<bool>& flag : has_helped) flag = false;
    for (const std::atomic<bool>& flag : has_helped) Await([&] { return flag.load(); });
  };
  Start(endless);
  await_all_helping();

  const Task brief = [](Worker&) {};
  Start(brief);
  await_all_helping();
  is_over = true;
  AwaitIdle();
  EXPECT_EQ(looks_, 2 * 2);
}

TEST_P(ThreadPoolTest, BusyThreadsShareTheIdleOnesEqually) {
  std::latch released(1);
  const Task held = [&](Worker&) { released.wait(); };
  Start(held);
  const Task second = [&](Worker& worker) {
    EXPECT_EQ(worker.width(), threads() / 2);
    released.count_down();
  };
  Run(second);
}

TEST_P(ThreadPoolTest, SpareWorkIsLookedForOnce) {
  pool_.WakeSpare();
  Await([&] { return spare_looks_ > 0; });
  AwaitIdle();
  EXPECT_EQ(spare_looks_, 1);
  EXPECT_EQ(looks_, 0);
}

// 130 threads take three words of a ThreadSet.
INSTANTIATE_TEST_SUITE_P(Threads, ThreadPoolTest, testing::Values(2, 4, 16, 64, 130));

}  // namespace
}  // namespace ragtime

#include "server/grpc/task_batch.h"

#include <gmock/gmock.h>

namespace ragtime {
namespace {

TEST(TaskBatchTest, ManyTasksShareOneWakeUpAndThoseOfGoneOwnersAreDropped) {
  std::vector<std::function<void()>> wake_ups;
  const auto batch = std::make_shared<TaskBatch>(
      [&](std::function<void()> task) { wake_ups.push_back(std::move(task)); });
  const auto owner = std::make_shared<int>();
  std::string ran;
  batch->Flush();
  batch->Add(owner, [&] { ran += 'a'; });
  batch->Add(std::make_shared<int>(), [&] { ran += '!'; });
  EXPECT_TRUE(wake_ups.empty());

  batch->Flush();
  batch->Add(owner, [&] { ran += 'b'; });
  batch->Flush();
  ASSERT_EQ(wake_ups.size(), 1);
  wake_ups[0]();
  EXPECT_EQ(ran, "ab");

  batch->Add(owner, [] {});
  batch->Flush();
  EXPECT_EQ(wake_ups.size(), 2);
}

}  // namespace
}  // namespace ragtime

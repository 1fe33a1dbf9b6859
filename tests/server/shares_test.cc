#include "server/memory/shares.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "tests/fake_root.h"

namespace ragtime {
namespace {

int64_t DefaultWith(const FakeRoot::Files& files) {
  return DefaultMaxMemory(FakeRoot(files).path());
}

TEST(DefaultMaxMemoryTest, WithoutALimitFollowsTheMachine) {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 * 3;
  EXPECT_EQ(DefaultWith({}), machine);
  EXPECT_EQ(DefaultWith({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/memory.max", "max"}}),
            machine);
  EXPECT_EQ(DefaultWith({{"proc/self/cgroup", "4:memory:/"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"}}),
            machine);
}

TEST(DefaultMaxMemoryTest, TakesTheLowestLimitOfVersionTwo) {
  FakeRoot::Files files = {{"proc/self/cgroup", "0::/pod/box"},
                           {"sys/fs/cgroup/pod/box/memory.max", "300000000"}};
  EXPECT_EQ(DefaultWith(files), 270'000'000);
  files["sys/fs/cgroup/pod/memory.max"] = "200000000";
  EXPECT_EQ(DefaultWith(files), 180'000'000);
  files["sys/fs/cgroup/pod/box/memory.high"] = "100000000";
  EXPECT_EQ(DefaultWith(files), 90'000'000);
}

// Docker mounts the container's own group at the top, while /proc names it as the host does.
TEST(DefaultMaxMemoryTest, ReadsVersionOne) {
  EXPECT_EQ(DefaultWith({{"proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/"},
                         {"sys/fs/cgroup/memory/memory.limit_in_bytes", "300000000"}}),
            270'000'000);
}

TEST(MemorySharesTest, EverySizeLeavesAPool) {
  for (int64_t bytes = kLeastMaxMemory; bytes < int64_t{1} << 50; bytes *= 2) {
    for (const int threads : {1, 8, 1024}) {
      const MemoryShares shares = MemoryShares::Of(bytes, threads);
      EXPECT_GT(shares.pool, bytes >= 1 << 30 ? bytes / 10 * 7 : bytes / 5)
          << bytes << ' ' << threads;
      EXPECT_LT(shares.pool + shares.arena * threads, bytes);
    }
  }
}

}  // namespace
}  // namespace ragtime

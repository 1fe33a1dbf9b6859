#include "engine/scheduler/cores.h"

#include <gtest/gtest.h>
#include <sched.h>

#include "tests/fake_root.h"

namespace ragtime {
namespace {

int AffinityCount() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

int CoresWith(const FakeRoot::Files& files) { return UsableCores(FakeRoot(files).path()); }

TEST(CoresTest, WithoutAQuotaFollowsTheAffinityMask) {
  EXPECT_EQ(CoresWith({}), AffinityCount());
  for (const char* quota : {"max 100000", "900000000 100000"}) {
    EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", quota}}),
              AffinityCount());
  }
}

TEST(CoresTest, QuotaOfAnyAncestorCountsRoundedDown) {
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "0::/pod/box"},
                       {"sys/fs/cgroup/pod/box/cpu.max", "max 100000"},
                       {"sys/fs/cgroup/pod/cpu.max", "190000 100000"}}),
            1);
}

TEST(CoresTest, ReadsVersionOneAndNeverGivesZero) {
  EXPECT_EQ(CoresWith({{"proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/not/mounted"},
                       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "20000"},
                       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            1);
}

TEST(CoresTest, CacheIsTheKernelsFigureOrAUsualOne) {
  const std::string file = "sys/devices/system/cpu/cpu0/cache/index3/size";
  EXPECT_EQ(CacheBytes(FakeRoot(FakeRoot::Files{{file, "107520K"}}).path()), 105 << 20);
  EXPECT_EQ(CacheBytes(FakeRoot(FakeRoot::Files()).path()), 32 << 20);
}

}  // namespace
}  // namespace ragtime

#include "engine/scheduler/cores.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <map>

namespace ragtime {
namespace {

int AffinityCount() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

int CoresWith(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "cores" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const int cores = UsableCores(root);
  std::filesystem::remove_all(root);
  return cores;
}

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

}  // namespace
}  // namespace ragtime

#include "bench/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace ragtime::bench {

void Profile::Add(const Minibatch& minibatch, StepTimes times) {
  const absl::MutexLock lock(&mutex_);
  totals_.seconds.resize(minibatch.model().plan().steps().size());
  for (size_t i = 0; i < times.size(); ++i) {
    totals_.seconds[i] += std::chrono::duration<double>(times[i]).count();
  }
  ++totals_.minibatches;
  totals_.items += std::ssize(minibatch.members);
  totals_.rows += minibatch.rows;
}

void Profile::Clear() {
  const absl::MutexLock lock(&mutex_);
  totals_ = {};
}

std::string Profile::Report(const Plan& plan) const {
  const absl::MutexLock lock(&mutex_);
  const auto minibatches = static_cast<double>(totals_.minibatches);
  const double all = std::reduce(totals_.seconds.begin(), totals_.seconds.end());
  const auto line = [&](double seconds, const std::string& what) {
    return fmt::format("{:6.2f}% {:10.1f} us  {}\n", 100 * seconds / all,
                       1e6 * seconds / minibatches, what);
  };

  std::string text = "  share  per minibatch\n";
  std::map<std::string, double> by_operator;
  for (size_t i = 0; i < totals_.seconds.size(); ++i) {
    const Plan::Step& step = plan.steps()[i];
    text += line(totals_.seconds[i], fmt::format("{:<20}{:?}", step.op, step.name));
    by_operator[step.op] += totals_.seconds[i];
  }
  text += "\n";
  std::multimap<double, std::string, std::greater<>> ranked;
  for (const auto& [op, seconds] : by_operator) ranked.emplace(seconds, op);
  for (const auto& [seconds, op] : ranked) text += line(seconds, op);
  return text + line(all, fmt::format(
                              "in {} minibatches, of {:.1f} items and {:.0f} rows on average",
                              totals_.minibatches, static_cast<double>(totals_.items) / minibatches,
                              static_cast<double>(totals_.rows) / minibatches));
}

}  // namespace ragtime::bench

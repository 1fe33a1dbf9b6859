#include "engine/inspect/profile.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "base/status.h"
#include "engine/inspect/steps.h"
#include "engine/inspect/trace_file.h"

namespace ragtime {
namespace {

using Duration = StepCall::Clock::duration;

constexpr size_t kSlowestNodes = 10;

double Milliseconds(Duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

struct Line {
  Profile::Totals totals;  // It has no calls if the line is the heading of a subgraph.
  std::string op;
  std::string_view kernel;
  std::string name;
  int depth = 0;
};

// Adds a line for each step that has run, in the plan's order. The steps of a subgraph follow their
// If or Loop, under a heading.
void AddNodes(const Plan& plan, const Profile::TotalsByStep& totals, int depth,
              std::vector<Line>& lines) {
  for (const Plan::Step& step : plan.steps()) {
    const auto found = totals.find(&step);
    if (found == totals.end()) continue;
    lines.push_back({.totals = found->second,
                     .op = Printable(step.op),
                     .kernel = KernelName(step, found->second.kernel),
                     .name = Printable(step.name),
                     .depth = depth});
    for (const auto& [name, subplan] : SubplansOf(step)) {
      if (!subplan->plan.ok()) continue;
      lines.push_back({.op = fmt::format("{}:", name), .depth = depth + 1});
      const size_t before = lines.size();
      AddNodes(*subplan->plan, totals, depth + 2, lines);
      if (lines.size() == before) lines.pop_back();
    }
  }
}

std::vector<Line> SlowestFirst(std::vector<Line> lines) {
  std::erase_if(lines, [](const Line& line) { return line.totals.calls == 0; });
  for (Line& line : lines) line.depth = 0;
  std::ranges::stable_sort(lines, std::greater(), [](const Line& line) { return line.totals.own; });
  return lines;
}

// Sums the nodes that have the same operator and kernel. The sums have no total time, which would
// count an If within an If twice.
std::vector<Line> ByOperator(const std::vector<Line>& nodes) {
  std::map<std::pair<std::string, std::string_view>, std::vector<const Line*>> groups;
  for (const Line& node : nodes) groups[{node.op, node.kernel}].push_back(&node);
  std::vector<Line> lines;
  for (const auto& [key, members] : groups) {
    Line& line = lines.emplace_back(
        Line{.op = key.first, .kernel = key.second, .name = std::to_string(members.size())});
    for (const Line* member : members) line.totals.Add(member->totals);
    line.totals.total = line.totals.own;
  }
  return lines;
}

constexpr std::string_view kNumberColumns = "{:>7} {:>11} {:>11} {:>9} {:>7} {:>7} {:>8}";

std::string Numbers(const Profile::Totals& totals, Duration all) {
  if (totals.calls == 0) return fmt::format(kNumberColumns, "", "", "", "", "", "", "");
  const double own = Milliseconds(totals.own);
  const auto per = [](double amount, double unit) {
    return unit > 0 ? fmt::format("{:.1f}", amount / unit) : "";
  };
  return fmt::format(
      kNumberColumns, per(100 * own, Milliseconds(all)) + "%", fmt::format("{:.3f}", own),
      totals.total != totals.own ? fmt::format("{:.3f}", Milliseconds(totals.total)) : "",
      totals.calls, per(static_cast<double>(totals.items), static_cast<double>(totals.calls)),
      per(Milliseconds(totals.own + totals.helped), own),
      totals.multiply_adds > 0 ? per(2 * totals.multiply_adds / 1e6, own) : "");
}

// `all` is the time of which the shares are taken.
std::string Table(std::string_view title, std::string_view last_column,
                  const std::vector<Line>& lines, Duration all) {
  size_t op_width = std::string_view("operator").size();
  size_t kernel_width = std::string_view("kernel").size();
  for (const Line& line : lines) {
    op_width = std::max(op_width, line.depth + line.op.size());
    kernel_width = std::max(kernel_width, line.kernel.size());
  }
  const auto format = [&](const std::string& numbers, const Line& line) {
    std::string text =
        fmt::format("{}  {:<{}}  {:<{}}  {}", numbers, std::string(line.depth, ' ') + line.op,
                    op_width, line.kernel, kernel_width, line.name);
    return text.erase(text.find_last_not_of(' ') + 1) + "\n";
  };

  std::string text = fmt::format("\n{}:\n", title);
  text += format(fmt::format(kNumberColumns, "share", "own ms", "total ms", "calls", "items",
                             "threads", "GFLOP/s"),
                 {.op = "operator", .kernel = "kernel", .name = std::string(last_column)});
  for (const Line& line : lines) text += format(Numbers(line.totals, all), line);
  return text;
}

}  // namespace

void Profile::Totals::Add(const Totals& other) {
  calls += other.calls;
  items += other.items;
  rows += other.rows;
  if (!other.kernel.empty()) kernel = other.kernel;
  multiply_adds += other.multiply_adds;
  total += other.total;
  own += other.own;
  helped += other.helped;
}

void Profile::Add(absl::Span<const StepCall> calls) {
  if (trace_ != nullptr) trace_->Add(title_, calls);
  const absl::MutexLock lock(&mutex_);
  for (const StepCall& call : calls) {
    totals_[call.step].Add({.calls = 1,
                            .items = call.items,
                            .rows = call.rows,
                            .kernel = call.kernel,
                            .multiply_adds = call.multiply_adds,
                            .total = call.total,
                            .own = call.own,
                            .helped = call.helped});
  }
}

std::string Profile::Report() const {
  const absl::MutexLock lock(&mutex_);
  if (!totals_.contains(nullptr)) return fmt::format("Profile of {}: nothing ran\n", title_);
  const Totals& all = totals_.at(nullptr);
  const auto minibatches = static_cast<double>(all.calls);
  std::string text = fmt::format(
      "Profile of {}, on {}: {:.3f} ms in {} minibatches, with {:.1f} items and {:.0f} rows on "
      "average\n",
      title_, model_->plan().target().ToString(), Milliseconds(all.total), all.calls,
      static_cast<double>(all.items) / minibatches, static_cast<double>(all.rows) / minibatches);

  std::vector<Line> nodes;
  AddNodes(model_->plan(), totals_, 0, nodes);
  std::vector<Line> slowest = SlowestFirst(nodes);
  std::vector<Line> operators = ByOperator(slowest);
  Line outside = {.totals = all, .op = "(inputs and outputs)"};
  outside.totals.total = all.own;
  operators.push_back(outside);
  nodes.push_back(outside);

  text += Table("By operator", "nodes", SlowestFirst(std::move(operators)), all.total);
  if (slowest.size() > kSlowestNodes) {
    slowest.resize(kSlowestNodes);
    text += Table("The slowest nodes", "node", slowest, all.total);
  }
  return text + Table("By node", "node", nodes, all.total);
}

}  // namespace ragtime

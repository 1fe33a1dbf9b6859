#include "bench/native/trace.h"

#include <chrono>
#include <future>
#include <sstream>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace ragtime::bench {
namespace {

using TraceClock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

absl::StatusOr<std::string> Play(const client::Client& client, const std::string& model,
                                 const std::string& line, TraceClock::time_point start) {
  std::istringstream fields(line);
  double arrival = 0;
  uint32_t tokens = 0;
  fields >> arrival >> tokens;
  v1::GenerateRequest request;
  request.set_model(model);
  request.set_max_tokens(tokens);
  request.set_ignore_eos(true);
  request.set_temperature(0);
  for (int64_t id = 0; fields >> id;) request.add_ids(id);

  std::this_thread::sleep_until(start + Seconds(arrival));
  std::vector<double> times;
  const auto note = [&](const v1::GenerateResponse& part) {
    times.insert(times.end(), part.tokens_size(), Seconds(TraceClock::now() - start).count());
    return true;
  };
  RAGTIME_RETURN_IF_ERROR(client.Generate(request, note).status());
  return "[" + absl::StrJoin(times, ",") + "]";
}

}  // namespace

absl::StatusOr<std::string> PlayTrace(const client::Client& client, const std::string& model,
                                      std::string_view trace) {
  RAGTIME_RETURN_IF_ERROR(client.Describe(model).status());  // This connects.
  const TraceClock::time_point start = TraceClock::now();
  std::vector<std::future<absl::StatusOr<std::string>>> users;
  const std::vector<std::string> lines =
      absl::StrSplit(std::string(trace), '\n', absl::SkipEmpty());
  users.reserve(lines.size());
  for (const std::string& line : lines) {
    users.push_back(std::async(std::launch::async, Play, std::cref(client), model, line, start));
  }
  std::vector<std::string> lists;
  for (auto& user : users) {
    RAGTIME_ASSIGN_OR_RETURN(lists.emplace_back(), user.get());
  }
  return "[" + absl::StrJoin(lists, ",") + "]";
}

}  // namespace ragtime::bench

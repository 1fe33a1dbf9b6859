#include "engine/inspect/trace_file.h"

#include <unistd.h>

#include <fstream>
#include <random>
#include <utility>

#include "base/files.h"
#include "base/status.h"
#include "engine/inspect/steps.h"
#include "engine/json/writer.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

// Each further event starts with its comma. The process is given the id 1.
constexpr std::string_view kHeader =
    R"({"traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"ragtime"}})";
constexpr std::string_view kFooter = "\n]}\n";

std::string Json(std::string_view text) {
  constexpr size_t kMostBytes = 500;  // A name is repeated in each of its node's events.
  return JsonString(text.substr(0, kMostBytes));
}

// The format counts microseconds, and allows fractions.
std::string Microseconds(StepCall::Clock::duration time) {
  const int64_t nanoseconds = std::chrono::nanoseconds(time).count();
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

// A slip on the command line must not cost a model's file, and renaming would replace a link or a
// device instead of writing to it.
absl::Status CheckMayReplace(const fs::path& path) {
  std::error_code ignored;  // Creating the temporary file then fails too, and gives the reason.
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (!fs::exists(status)) return absl::OkStatus();
  if (!fs::is_regular_file(status)) return Invalid("it exists, and is not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) return LastSystemError();
  std::string start(kHeader.size(), 0);
  file.read(start.data(), std::ssize(start));
  if (file.gcount() == 0 || start == kHeader) return absl::OkStatus();
  return Invalid("it exists, and is not an earlier trace");
}

}  // namespace

absl::StatusOr<std::unique_ptr<TraceFile>> TraceFile::Create(const fs::path& path,
                                                             int64_t most_bytes) {
  RAGTIME_RETURN_IF_ERROR(CheckMayReplace(path));
  const fs::path temporary = fmt::format("{}.{:08x}.part", path.string(), std::random_device()());
  std::FILE* const file = std::fopen(temporary.c_str(), "wxe");
  if (file == nullptr) return LastSystemError();
  return std::unique_ptr<TraceFile>(new TraceFile(path, temporary, file, most_bytes));
}

TraceFile::TraceFile(fs::path path, fs::path temporary, std::FILE* file, int64_t most_bytes)
    : path_(std::move(path)),
      temporary_(std::move(temporary)),
      file_(file),
      room_(most_bytes - std::ssize(kHeader) - std::ssize(kFooter)) {
  Write(kHeader);
}

TraceFile::~TraceFile() {
  if (file_ != nullptr) std::fclose(file_);
  std::remove(temporary_.c_str());
}

void TraceFile::Add(std::string_view title, absl::Span<const StepCall> calls) {
  if (is_full_) return;
  const int thread = gettid();
  std::vector<std::string> events;
  events.reserve(calls.size());
  for (const StepCall& call : calls) events.push_back(Event(title, call, thread));

  const absl::MutexLock lock(&mutex_);
  if (named_threads_.insert(thread).second) {
    AddEvent(fmt::format(
        R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":"worker"}}}})",
        thread));
  }
  for (const std::string& event : events) AddEvent(event);
}

// This is a "complete event". Those of one thread must nest, and so a minibatch that preempts a
// step lies within that step's event.
std::string TraceFile::Event(std::string_view title, const StepCall& call, int thread) const {
  const std::string common =
      fmt::format(R"("ph":"X","pid":1,"tid":{},"ts":{},"dur":{},"args":{{"own_us":{},"items":{})",
                  thread, Microseconds(call.start - origin_), Microseconds(call.end - call.start),
                  Microseconds(call.own), call.items);
  if (call.step == nullptr) {
    return fmt::format(R"({{"name":{},"cat":"minibatch",{},"rows":{}}}}})", Json(title), common,
                       call.rows);
  }
  const Plan::Step& step = *call.step;
  return fmt::format(R"({{"name":{},"cat":{},{},"kernel":{}}}}})", Json(step.name), Json(step.op),
                     common, Json(KernelName(step, call.kernel)));
}

void TraceFile::AddEvent(const std::string& event) {
  constexpr std::string_view kSeparator = ",\n";
  room_ -= std::ssize(kSeparator) + std::ssize(event);
  if (room_ < 0) {
    is_full_ = true;
    return;
  }
  Write(kSeparator);
  Write(event);
}

void TraceFile::Write(std::string_view text) {
  if (status_.ok() && std::fwrite(text.data(), 1, text.size(), file_) != text.size()) {
    status_ = LastSystemError();
  }
}

absl::Status TraceFile::Finish() {
  const absl::MutexLock lock(&mutex_);
  Write(kFooter);
  RAGTIME_RETURN_IF_ERROR(status_);
  if (std::fclose(std::exchange(file_, nullptr)) != 0) return LastSystemError();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return LastSystemError();
  return absl::OkStatus();
}

}  // namespace ragtime

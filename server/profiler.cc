#include "server/profiler.h"

#include <spdlog/spdlog.h>

#include <cstdio>

#include "base/files.h"
#include "base/status.h"
#include "engine/inspect/profile.h"
#include "engine/inspect/steps.h"
#include "engine/inspect/trace_file.h"

namespace ragtime {
namespace {

std::string CannotWrite(const std::string& path) {
  return fmt::format("--profile-trace: cannot write {}", Quoted(path, 300));
}

void Print(const std::string& report) {
  if (std::puts(report.c_str()) != EOF && std::fflush(stdout) == 0) return;
  spdlog::error("cannot print a profile: {}", MessageOf(LastSystemError()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Profiler>> Profiler::Start(const ProfileOptions& options) {
  std::unique_ptr<TraceFile> trace;
  if (!options.trace_path.empty()) {
    RAGTIME_ASSIGN_OR_RETURN(
        trace, Within(CannotWrite(options.trace_path),
                      TraceFile::Create(options.trace_path, options.max_trace_bytes)));
  }
  return std::unique_ptr<Profiler>(new Profiler(options, std::move(trace)));
}

Profiler::Profiler(ProfileOptions options, std::unique_ptr<TraceFile> trace)
    : options_(std::move(options)), trace_(std::move(trace)), printing_(options_.enabled ? 1 : 0) {
  if (!options_.enabled) return;
  spdlog::info("profiling: a model's report is printed when it is unloaded or the server stops");
}

Profiler::~Profiler() = default;

std::shared_ptr<Profile> Profiler::Watch(const std::string& name, const std::string& version,
                                         std::shared_ptr<const Model> model) {
  if (!options_.enabled) return nullptr;
  const auto report_and_delete = [this](const Profile* profile) {
    printing_.Add([report = profile->Report()] { Print(report); });
    delete profile;
  };
  const std::string title = fmt::format("{}, version {}", Printable(name), version);
  return {new Profile(title, std::move(model), trace_.get()), report_and_delete};
}

absl::Status Profiler::Finish() {
  if (trace_ == nullptr) return absl::OkStatus();
  RAGTIME_RETURN_IF_ERROR(Within(CannotWrite(options_.trace_path), trace_->Finish()));
  spdlog::info("wrote the trace to {}", Quoted(options_.trace_path, 300));
  if (trace_->is_full()) {
    spdlog::warn("the trace ends early, since it reached --max-trace-bytes, which is {}",
                 options_.max_trace_bytes);
  }
  return absl::OkStatus();
}

}  // namespace ragtime

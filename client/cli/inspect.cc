#include "client/cli/inspect.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime::cli {
namespace {

void PrintPort(const char* kind, const v1::Port& port) {
  fmt::print("  {:<7}{:?}: {} [{}]{}\n", kind, port.name(), port.datatype(),
             port.has_shape() ? absl::StrJoin(port.shape().sizes(), ", ") : "...",
             port.optional() ? ", optional" : "");
}

absl::Status DescribeOne(const client::Client& client, const std::string& name) {
  RAGTIME_ASSIGN_OR_RETURN(const v1::DescribeResponse model, client.Describe(name));
  fmt::print("{}, version {}; the shapes are those of one sequence\n", model.model(),
             model.version());
  for (const v1::Port& port : model.inputs()) PrintPort("input", port);
  for (const v1::Port& port : model.outputs()) PrintPort("output", port);
  if (model.max_length() > 0) fmt::print("  at most {} steps\n", model.max_length());
  if (model.takes_chunks()) {
    fmt::print("  {} chunks with a sequence's id\n", model.needs_sequence_id() ? "needs" : "takes");
  }
  if (model.has_generation()) fmt::print("  {}\n", model.generation().summary());
  if (!model.has_texts()) return absl::OkStatus();
  const auto print_names = [](const char* kind, const auto& names) {
    const auto quote = [](std::string* to, const std::string& name) { *to += Quoted(name); };
    if (!names.empty()) fmt::print("  {} {}\n", kind, absl::StrJoin(names, ", ", quote));
  };
  fmt::print("  {}\n", model.texts().summary());
  print_names("labels", model.texts().labels());
  print_names("prompts", model.texts().prompt_names());
  return absl::OkStatus();
}

}  // namespace

absl::Status Models(const client::Client& client, const std::string& name) {
  if (!name.empty()) return DescribeOne(client, name);
  RAGTIME_ASSIGN_OR_RETURN(const v1::ListModelsResponse list, client.ListModels());
  size_t width = 4;
  for (const v1::ModelState& model : list.models()) width = std::max(width, model.name().size());
  fmt::print("{:<{}}  version  state\n", "name", width);
  for (const v1::ModelState& model : list.models()) {
    fmt::print("{:<{}}  {:<7}  {}{}{}\n", model.name(), width, model.version(), model.state(),
               model.reason().empty() ? "" : ": ", model.reason());
  }
  return absl::OkStatus();
}

absl::Status Health(const client::Client& client, bool only_live) {
  RAGTIME_ASSIGN_OR_RETURN(const bool healthy, only_live ? client.Live() : client.Ready());
  if (!healthy) return absl::UnavailableError("the server is live, but not ready");
  fmt::print("{}\n", only_live ? "live" : "ready");
  return absl::OkStatus();
}

}  // namespace ragtime::cli

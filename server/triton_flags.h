// Triton's flags, so that a command line that was written for Triton is honoured or refused by
// name.

#ifndef RAGTIME_SERVER_TRITON_FLAGS_H_
#define RAGTIME_SERVER_TRITON_FLAGS_H_

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/options.h"

namespace ragtime {

class TritonFlags {
 public:
  // Adds the flags to `app`, which writes their values into this object. They have no environment
  // variables.
  explicit TritonFlags(CLI::App& app);
  TritonFlags(const TritonFlags&) = delete;
  TritonFlags& operator=(const TritonFlags&) = delete;

  // Call this after `app` has parsed. Where Ragtime has an option for the same thing, Triton's flag
  // overrides that option's environment variable, and cannot be given together with its flag.
  absl::Status ApplyTo(Options& options) const;

 private:
  absl::Status ApplyControlMode(Options& options) const;
  absl::Status RefuseBoth(const char* tritons, const char* ours) const;

  const CLI::App& app_;
  std::vector<std::string> repositories_;
  std::vector<std::string> load_models_;
  std::string control_mode_;
  int poll_seconds_ = 15;
  std::string config_name_;
  bool needs_whole_config_ = false;
  bool strict_readiness_ = true;
  std::optional<bool> exit_on_error_;
  std::optional<int> exit_seconds_;
  std::optional<int> verbosity_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_TRITON_FLAGS_H_

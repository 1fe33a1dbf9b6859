#include "server/triton_flags.h"

#include <algorithm>
#include <array>

#include "base/status.h"

namespace ragtime {
namespace {

// A flag for something that cannot be changed here, or that has a flag of another name. CLI11
// refuses Triton's remaining flags as unknown, and names them.
struct FixedFlag {
  const char* name;
  std::optional<bool> harmless;  // The value that asks for what the server does anyway.
  const char* advice;
};

constexpr const char* kAlwaysOpen = "the gRPC, HTTP and metrics ports are always open";
constexpr const char* kUseHost = "--host gives the address of all ports";
constexpr const char* kUseTls = "TLS comes from --tls-cert, --tls-key and --tls-client-ca";
constexpr const char* kUseLogLevel = "--log-level chooses what is logged";
constexpr const char* kLacking = "the server has no such feature";

constexpr std::array kFixedFlags = std::to_array<FixedFlag>({
    {"--allow-grpc", true, kAlwaysOpen},
    {"--allow-http", true, kAlwaysOpen},
    {"--allow-metrics", true, kAlwaysOpen},
    {"--allow-cpu-metrics", true, "the metrics cannot be chosen"},
    {"--allow-gpu-metrics", false, kLacking},
    {"--allow-sagemaker", false, kLacking},
    {"--allow-vertex-ai", false, kLacking},
    {"--allow-client-shm", false, kLacking},
    {"--model-namespacing", false, "NAME=PATH renames a model"},
    {"--grpc-address", std::nullopt, kUseHost},
    {"--http-address", std::nullopt, kUseHost},
    {"--metrics-address", std::nullopt, kUseHost},
    {"--grpc-use-ssl", false, kUseTls},
    {"--grpc-use-ssl-mutual", false, kUseTls},
    {"--grpc-server-cert", std::nullopt, kUseTls},
    {"--grpc-server-key", std::nullopt, kUseTls},
    {"--grpc-root-cert", std::nullopt, kUseTls},
    {"--grpc-restricted-protocol", std::nullopt, "--token-file guards all calls"},
    {"--http-restricted-api", std::nullopt, "--token-file guards all calls"},
    {"--grpc-max-connection-age", std::nullopt, "--max-connection-seconds does that"},
    {"--log-info", true, kUseLogLevel},
    {"--log-warning", true, kUseLogLevel},
    {"--log-error", true, kUseLogLevel},
    {"--log-file", std::nullopt, "the log goes to standard error"},
    {"--backend-config", std::nullopt, "--threads and --set tune the models"},
});

void AddFixedFlag(CLI::App& app, const FixedFlag& flag) {
  const auto check = [flag](const std::string& value) {
    bool given = false;
    if (CLI::detail::lexical_cast(value, given) && flag.harmless == given) return;
    throw CLI::ValidationError(flag.name,
                               fmt::format("{} is not supported: {}", Quoted(value), flag.advice));
  };
  app.add_option_function<std::string>(flag.name, check)->group("");  // The help leaves it out.
}

// Whether the option was given on the command line, and not through its variable.
bool IsOnCommandLine(const CLI::App& app, const std::string& name) {
  return std::ranges::count(app.parse_order(), app.get_option(name)) > 0;
}

}  // namespace

TritonFlags::TritonFlags(CLI::App& app) : app_(app) {
  app.option_defaults()->group("As in Triton")->always_capture_default(false);
  const CLI::Validator counts = CLI::Range(0, 1'000'000).description("");
  app.add_option("--model-repository,--model-repo,--model-store", repositories_,
                 "A folder of NAME/VERSION/model.onnx; may be repeated")
      ->type_name("FOLDER")
      ->allow_extra_args(false);
  app.add_option("--model-control-mode", control_mode_)
      ->transform(CLI::IsMember({"none", "poll", "explicit"}, CLI::ignore_case));
  app.add_option("--load-model", load_models_,
                 "A model to start with, or * for all; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.add_option("--repository-poll-secs", poll_seconds_, "For the mode poll; 15 by default")
      ->check(counts);
  app.add_option("--model-config-name", config_name_, "Read configs/NAME.pbtxt where it exists")
      ->type_name("NAME");
  app.add_option("--strict-model-config", needs_whole_config_,
                 "Whether config.pbtxt must list the inputs and outputs");
  app.add_flag("--disable-auto-complete-config")
      ->description("The same as --strict-model-config=true")
      ->disable_flag_override();
  app.add_option("--strict-readiness", strict_readiness_,
                 "Whether a model that fails at start keeps the server unready");
  app.add_option("--exit-on-error", exit_on_error_, "Whether to exit if a model fails at start");
  app.add_option("--exit-timeout-secs", exit_seconds_, "The same as --drain-seconds")
      ->check(counts);
  app.add_option("--log-verbose", verbosity_, "Above 0, the same as --log-level=debug")
      ->check(counts);
  for (const FixedFlag& flag : kFixedFlags) AddFixedFlag(app, flag);
}

absl::Status TritonFlags::ApplyTo(Options& options) const {
  ModelPaths& model_paths = options.model_paths;
  if (!repositories_.empty() && !IsOnCommandLine(app_, "models")) model_paths.paths.clear();
  model_paths.repositories = repositories_;
  model_paths.config_name = config_name_;
  model_paths.needs_whole_config =
      needs_whole_config_ || app_.count("--disable-auto-complete-config") > 0;
  options.strict_readiness = strict_readiness_;
  options.exit_on_error = exit_on_error_;
  if (exit_seconds_) {
    RAGTIME_RETURN_IF_ERROR(RefuseBoth("--exit-timeout-secs", "--drain-seconds"));
    options.drain_seconds = *exit_seconds_;
  }
  if (verbosity_) {
    RAGTIME_RETURN_IF_ERROR(RefuseBoth("--log-verbose", "--log-level"));
    options.log_level = *verbosity_ > 0 ? "debug" : "info";
  }
  return ApplyControlMode(options);
}

absl::Status TritonFlags::ApplyControlMode(Options& options) const {
  if (!control_mode_.empty()) {
    RAGTIME_RETURN_IF_ERROR(RefuseBoth("--model-control-mode", "--allow-load"));
    RAGTIME_RETURN_IF_ERROR(RefuseBoth("--model-control-mode", "--poll-seconds"));
    options.allow_load = control_mode_ == "explicit";
    options.poll_seconds = control_mode_ == "poll" ? poll_seconds_ : 0;
  } else if (app_.count("--repository-poll-secs") > 0) {
    return Invalid("--repository-poll-secs does nothing without --model-control-mode=poll");
  }

  if (load_models_.empty() && control_mode_ != "explicit") return absl::OkStatus();
  if (options.poll_seconds > 0) {
    return Invalid("--load-model cannot be given with polling, which loads every model");
  }
  const std::set<std::string> names(load_models_.begin(), load_models_.end());
  if (!names.contains("*")) {
    options.model_paths.start_with = names;
  } else if (names.size() > 1) {
    return Invalid("--load-model=* cannot be given with the names of models");
  }
  return absl::OkStatus();
}

absl::Status TritonFlags::RefuseBoth(const char* tritons, const char* ours) const {
  if (!IsOnCommandLine(app_, ours)) return absl::OkStatus();
  return Invalid("{} and {} set the same thing, so give only one", tritons, ours);
}

}  // namespace ragtime

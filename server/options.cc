#include "server/options.h"

#include <re2/re2.h>

#include "base/flags.h"
#include "base/status.h"
#include "engine/framework/target.h"
#include "engine/inspect/operator_list.h"
#include "engine/inspect/trace_file.h"
#include "engine/model/settings.h"
#include "engine/scheduler/cores.h"
#include "server/memory/shares.h"
#include "server/triton_flags.h"

namespace ragtime {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 50;

CLI::Validator Seconds() { return CLI::Range(0.0, 1e6).description(""); }

// Returns a validator for a flag that gives the default of a model setting.
std::function<std::string(const std::string&)> AsSetting(const char* key) {
  return [key](const std::string& value) {
    return std::string(MessageOf(Settings::Parse({{key, value}}).status()));
  };
}

// A browser writes an origin in only one way, and any other would never match.
std::string CheckOrigin(const std::string& origin) {
  if (RE2::FullMatch(origin, R"([a-z][a-z-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?)")) return "";
  return Quoted(origin) +
         " is not an origin such as https://ml.example.com, in lower case and with no path";
}

void AddModelFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Models");
  app.add_option("models", options.model_paths.paths,
                 "An .onnx file, a folder of them, a Triton repository, a Hugging Face folder, or "
                 "hf://OWNER/NAME[@REVISION][:VARIANT]")
      ->type_name("[NAME=]PATH")
      ->default_str("");
  app.add_option("--set", options.model_paths.settings,
                 "Settings for one model; repeated, or with commas")
      ->type_name("NAME.KEY=VALUE")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  CLI::Option* check =
      app.add_flag("--check", options.check, "Validate the models, print their plans, and exit");
  app.add_option("--graphviz", options.graphviz, "Also write the plans to this file, for dot")
      ->type_name("FILE")
      ->needs(check);
  app.add_flag("--no-rewrites", options.model_paths.as_written,
               "Take each graph as its file has it");
  app.add_option("--plugin", options.plugins, "A library of operators; repeated, or with commas")
      ->type_name("FILE")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  app.add_flag("--allow-load", options.allow_load, "Let clients load and unload the paths' models");
  app.add_option("--poll-seconds", options.poll_seconds, "Follow changes on disk; 0 for never")
      ->check(Seconds());
  app.add_option("--threads", options.threads, "Threads that compute, for all models together")
      ->check(CLI::Range(1, 1024));
  app.add_option("--precision", options.model_paths.precision,
                 "fp32; bf16 or int8 for products on the CPU; fp16 for storage on a device")
      ->check(AsSetting("precision"));
  app.add_option("--device", options.model_paths.device,
                 "Where models run: cpu, opencl or opencl:N")
      ->check(AsSetting("device"));
  TakeBytes(app.add_option("--max-device-memory", options.device_bytes,
                           "Of each device; by default, all"),
            kMostBytes);
}

void AddProfileFlags(CLI::App& app, ProfileOptions& profile) {
  app.option_defaults()->group("Profiling");
  app.add_flag("--profile", profile.enabled, "Time each node, and print a report when stopped");
  app.add_option("--profile-trace", profile.trace_path, "Profile, and write a trace for Perfetto")
      ->type_name("FILE");
  TakeBytes(app.add_option("--max-trace-bytes", profile.max_trace_bytes, "Of that file"),
            kMostBytes);
}

void AddNetworkFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Network");
  const CLI::Validator ports = CLI::Range(0, 65535).description("");
  app.add_option("--host", options.host, "The address to listen on; 0.0.0.0 for all");
  app.add_option("--grpc-port", options.grpc_port, "Inference; 0 picks a free port")->check(ports);
  app.add_option("--http-port", options.http_port, "Inference, health, metadata and the page")
      ->check(ports);
  app.add_option("--https-port", options.https_port,
                 "The same with TLS, which --tls-cert then requires")
      ->check(ports);
  app.add_option("--metrics-port", options.metrics_port, "Prometheus metrics")->check(ports);
  app.add_option("--probe-port", options.probe_port, "Only gRPC health, never with TLS")
      ->check(ports);
  app.add_option("--tls-cert", options.security.tls_cert, "For gRPC and HTTPS, as PEM");
  app.add_option("--tls-key", options.security.tls_key, "Its private key");
  app.add_option("--tls-client-ca", options.security.tls_client_ca,
                 "Who must have signed clients' certificates");
  app.add_option("--token-file", options.security.token, "Holds the bearer token that calls need");
  app.add_option("--page-origin", options.page_origins,
                 "Where a proxy shows the page; repeated, or with commas")
      ->type_name("https://HOST[:PORT]")
      ->check(CheckOrigin)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  app.add_option("--max-connection-seconds", options.max_connection_seconds,
                 "Make clients reconnect, and so find new replicas; 0 for never")
      ->check(Seconds());
}

void AddLimitFlags(CLI::App& app, Limits& limits) {
  app.option_defaults()->group("Limits");
  constexpr int64_t kMostInAMessage = int64_t{2000} << 20;  // Protobuf stops at 2 GiB.
  const CLI::Validator counts = CLI::Range(1, 1 << 24).description("");
  TakeBytes(app.add_option("--max-memory", limits.memory,
                           "Of the process; the default is from the cgroup or the machine"),
            kMostBytes);
  TakeBytes(app.add_option("--max-request-bytes", limits.request_bytes, "Of one message"),
            kMostInAMessage);
  TakeBytes(app.add_option("--max-reply-bytes", limits.reply_bytes, "Of one reply's tensors"),
            kMostInAMessage);
  TakeBytes(app.add_option("--max-request-memory", limits.request_memory,
                           "For one request's tensors; the default is from --max-memory"),
            kMostBytes)
      ->default_str("");
  TakeBytes(app.add_option("--max-queued-bytes", limits.queued_bytes,
                           "Of all messages and replies; the default is from --max-memory"),
            kMostBytes)
      ->default_str("");
  TakeBytes(app.add_option("--max-state-bytes", limits.state_bytes,
                           "Of all open sequences; the default is from --max-memory"),
            kMostBytes)
      ->default_str("");
  TakeBytes(
      app.add_option("--max-prefix-cache-bytes", limits.prefix_cache_bytes,
                     "For prompts that start alike; 0 for none. The default is from --max-memory"),
      kMostBytes, /*least=*/0)
      ->default_str("");
  app.add_option("--max-queued-requests", limits.queued_requests, "Not yet answered")
      ->check(counts);
  app.add_option("--max-sequences", limits.sequences, "In one request")->check(counts);
}

void AddProcessFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Process");
  app.add_option("--grace-seconds", options.grace_seconds, "How long to serve on after SIGTERM")
      ->check(Seconds());
  app.add_option("--drain-seconds", options.drain_seconds,
                 "How long open sequences and accepted requests then have to finish")
      ->check(Seconds());
  app.add_option("--log-format", options.log_format)->check(CLI::IsMember({"text", "json"}));
  app.add_option("--log-level", options.log_level, "debug adds each failed request")
      ->check(CLI::IsMember({"debug", "info", "warning", "error"}));
}

// Gives the narrower limits their defaults, unless their flags were given.
absl::Status FinishLimits(const CLI::App& app, Limits& limits) {
  constexpr int64_t kGiB = int64_t{1} << 30;
  if (limits.memory < kLeastMaxMemory) {
    return Invalid("--max-memory is {} bytes, from the flag or the cgroup, but must be at least {}",
                   limits.memory, kLeastMaxMemory);
  }
  if (app.count("--max-request-memory") == 0) {
    limits.request_memory = std::max(limits.memory / 4, std::min(limits.memory, kGiB));
  }
  if (app.count("--max-queued-bytes") == 0) limits.queued_bytes = std::min(limits.memory / 4, kGiB);
  if (app.count("--max-state-bytes") == 0) limits.state_bytes = limits.memory / 4;
  if (app.count("--max-prefix-cache-bytes") == 0)
    limits.prefix_cache_bytes = std::min(limits.memory / 8, kGiB);
  return absl::OkStatus();
}

absl::Status FinishProfile(bool check, ProfileOptions& profile) {
  if (!profile.trace_path.empty()) profile.enabled = true;
  if (profile.enabled && check) {
    return Invalid("--check runs nothing that could be profiled: leave it out, and send requests");
  }
  if (profile.max_trace_bytes < TraceFile::kLeastBytes) {
    return Invalid("--max-trace-bytes must be at least {}", TraceFile::kLeastBytes);
  }
  return absl::OkStatus();
}

// Checks and completes the options, once CLI11 has read the flags and the environment variables.
absl::Status Finish(const CLI::App& app, const TritonFlags& triton_flags, Options& options) {
  if (options.host.empty()) return Invalid("--host is empty: for all interfaces, say 0.0.0.0");
  if (options.https_port && options.security.tls_cert.empty())
    return Invalid("--https-port needs --tls-cert and --tls-key");
  RAGTIME_RETURN_IF_ERROR(triton_flags.ApplyTo(options));
  RAGTIME_RETURN_IF_ERROR(FinishLimits(app, options.limits));
  RAGTIME_RETURN_IF_ERROR(FinishProfile(options.check, options.profile));
  if (options.model_paths.paths.empty() && options.model_paths.repositories.empty()) {
    return Invalid("models is required: give a path, or --model-repository");
  }
  options.model_paths.may_change = options.allow_load || options.poll_seconds > 0;
  return absl::OkStatus();
}

}  // namespace

std::variant<Options, int> ParseOptions(int argc, char** argv) {
  Options options = {.threads = UsableCores(), .limits = {.memory = DefaultMaxMemory()}};
  CLI::App app("Serves ONNX models over gRPC and HTTP, packed into minibatches without padding.",
               "ragtime-server");
  app.option_defaults()->always_capture_default();
  AddModelFlags(app, options);
  AddNetworkFlags(app, options);
  AddLimitFlags(app, options.limits);
  AddProcessFlags(app, options);
  AddProfileFlags(app, options.profile);
  for (CLI::Option* option : app.get_options()) {
    if (option != app.get_help_ptr()) ReadFromEnvironment(option);
  }
  app.set_version_flag("--version", RAGTIME_VERSION);
  const auto list_operators = [] { throw CLI::CallForVersion(ListOperators(), 0); };
  app.add_flag_callback("--operators", list_operators, "List the operators, and exit");
  const auto list_devices = [] { throw CLI::CallForVersion(ListDevices(), 0); };
  app.add_flag_callback("--list-devices", list_devices, "List the devices, and exit");
  TritonFlags triton_flags(app);
  // An empty value, as from a deployment template's unset variable, must not turn security off.
  const std::vector<std::string> never_empty = {"--token-file", "--tls-cert", "--tls-key",
                                                "--tls-client-ca"};
  if (const std::optional<int> exit_status = ParseFlags(app, argc, argv, never_empty)) {
    return *exit_status;
  }
  if (const absl::Status status = Finish(app, triton_flags, options); !status.ok()) {
    app.exit(CLI::ValidationError(std::string(MessageOf(status))));
    return 2;
  }
  return options;
}

}  // namespace ragtime

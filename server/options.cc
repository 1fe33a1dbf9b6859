#include "server/options.h"

#include <CLI/CLI.hpp>

#include "engine/scheduler/cores.h"

namespace ragtime {

std::variant<Options, int> ParseOptions(int argc, char** argv) {
  Options options = {.threads = UsableCores()};
  CLI::App app("Serves ONNX models over gRPC, packed into minibatches without padding.",
               "ragtime-server");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", RAGTIME_VERSION);
  app.add_option("path", options.paths,
                 "An .onnx file, a folder of them, a Triton repository or a Hugging Face folder")
      ->required()
      ->type_name("[NAME=]PATH")
      ->default_str("");
  const CLI::Range ports(0, 65535);
  app.add_option("--grpc-port", options.grpc_port, "Inference; 0 picks a free port")->check(ports);
  app.add_option("--http-port", options.http_port, "Liveness and readiness")->check(ports);
  app.add_option("--metrics-port", options.metrics_port, "Prometheus metrics")->check(ports);
  app.add_option("--host", options.host, "The address to listen on; 0.0.0.0 for all");
  app.add_option("--threads", options.threads, "Threads that compute, for all models together")
      ->check(CLI::Range(1, 1024));
  app.add_option("--device", "Where models run")->check(CLI::IsMember({"cpu"}))->default_str("cpu");
  app.add_option("--set", options.settings, "A setting for one model; may be repeated")
      ->type_name("NAME.KEY=VALUE")
      ->allow_extra_args(false)
      ->default_str("");
  app.add_flag("--check", options.check, "Validate the models, print their plans, and exit");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace ragtime

#include <CLI/CLI.hpp>

#include "base/status.h"
#include "client/cli/predict.h"

namespace ragtime::cli {
namespace {

void AddPredictOptions(CLI::App& command, PredictOptions& options) {
  command.add_option("model", options.model, "The model's name")->required();
  command
      .add_option("file", options.files,
                  "Sequences in .json, .jsonl or .npy; - reads standard input")
      ->required()
      ->type_name("[INPUT=]FILE");
  command.add_option("--model-version", options.version, "Default: the highest");
  command.add_option("--input-format", options.input_format, "Default: by extension, or else json")
      ->check(CLI::IsMember({"json", "jsonl", "npy"}));
  command
      .add_option("--output", options.outputs, "An output to return; may be repeated. Default: all")
      ->allow_extra_args(false);
  command.add_option("--padding-value", options.padding_value, "What pads the outputs")
      ->capture_default_str();
  command.add_option("--format", options.format, "How to give the outputs")
      ->check(CLI::IsMember({"table", "json", "npy"}))
      ->capture_default_str();
  command.add_option("--folder", options.folder, "Where --format=npy writes")
      ->capture_default_str();
}

int Main(int argc, char** argv) {
  CLI::App app("A client for ragtime-server.", "ragtime");
  app.set_version_flag("--version", RAGTIME_VERSION);
  app.require_subcommand(1);
  std::string server = "127.0.0.1:8001";
  double seconds = 0;
  PredictOptions options;
  CLI::App& predict =
      *app.add_subcommand("predict", "Send sequences, and get padded outputs with masks");
  predict.add_option("--server", server, "HOST:PORT of the gRPC port")->capture_default_str();
  predict.add_option("--timeout", seconds, "Seconds to wait. Default: no limit")
      ->check(CLI::Range(0.0, 1e6));
  AddPredictOptions(predict, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const client::Client client(
      server, std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds)));
  absl::Status status = Predict(client, options);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    status.Update(Invalid("cannot write the output"));
  if (status.ok()) return 0;
  if (absl::IsUnavailable(status)) status = Within(server, status);
  fmt::print(stderr, "ragtime: {}: {}\n", absl::StatusCodeToString(status.code()),
             MessageOf(status));
  return 1;
}

}  // namespace
}  // namespace ragtime::cli

int main(int argc, char** argv) try {
  return ragtime::cli::Main(argc, argv);
} catch (const std::exception& error) {  // Such as a full disk under fmt::print.
  std::fprintf(stderr, "ragtime: %s\n", error.what());
  return 1;
}

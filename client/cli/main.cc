#include <absl/synchronization/mutex.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/flags.h"
#include "base/status.h"
#include "client/cli/bench.h"
#include "client/cli/chat.h"
#include "client/cli/inspect.h"
#include "client/cli/predict.h"

namespace ragtime::cli {
namespace {

constexpr const char* kConnection = "Connection";

struct Arguments {
  std::string server = "127.0.0.1:8001";
  double timeout = 0;
  client::Options connection;
  Workload workload;
  PredictOptions predict = {.progress = isatty(STDERR_FILENO) == 1 && isatty(STDOUT_FILENO) == 0};
  BenchOptions bench = {.progress = isatty(STDERR_FILENO) == 1};
  ChatOptions chat;
  bool only_live = false;
};

// These flags belong to the program and not to a command, so that they may stand before or after
// the command.
void AddConnectionFlags(CLI::App& app, Arguments& arguments) {
  client::Options& options = arguments.connection;
  for (CLI::Option* option : {
           app.add_option("--server", arguments.server, "HOST:PORT of the gRPC port"),
           app.add_option("--timeout", arguments.timeout, "Seconds for each call; 0 for no limit")
               ->check(CLI::Range(0.0, 1e6).description("")),
           app.add_flag("--balance", options.balance, "Spread calls over the server's addresses"),
           app.add_flag("--tls", options.tls, "Use TLS, and trust the system's CAs"),
           app.add_option("--ca-cert", options.ca_cert, "Use TLS, and trust these CAs"),
           app.add_option("--client-cert", options.client_cert, "For mutual TLS"),
           app.add_option("--client-key", options.client_key, "For mutual TLS"),
           app.add_option("--token-file", options.token_file, "Holds a bearer token"),
           TakeBytes(
               app.add_option("--max-request-bytes", options.max_request_bytes, "Of one message"),
               int64_t{2000} << 20),
       }) {
    ReadFromEnvironment(option->group(kConnection));
  }
}

CLI::App& AddCommand(CLI::App& app, const char* name, const char* purpose) {
  CLI::App& command = *app.add_subcommand(name, purpose);
  command.fallthrough();
  command.footer([&program = std::as_const(app)] {
    const auto connects = [](const CLI::Option* each) { return each->get_group() == kConnection; };
    return CLI::Formatter().make_group(kConnection, false, program.get_options(connects));
  });
  return command;
}

// Adds the flags that `predict` and `bench` share, and returns the option for the files.
void AddGradient(CLI::App& command, Workload& workload) {
  CLI::Option* method =
      command.add_option("--gradient", workload.gradient, "Explain the top class, by this method")
          ->check(CLI::IsMember({"plain", "times_input", "integrated"}));
  command.add_option("--gradient-input", workload.gradient_input, "Default: the only one")
      ->needs(method);
  command.add_option("--gradient-output", workload.gradient_output, "Default: the only one")
      ->needs(method);
  command.add_option("--element", workload.element, "Explain the element with these first indices")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("")
      ->needs(method);
  command.add_option("--points", workload.points, "For an integrated gradient; default: 32")
      ->check(CLI::PositiveNumber.description(""))
      ->default_str("")
      ->needs(method);
}

CLI::Option* AddWorkload(CLI::App& command, Workload& workload) {
  command.add_option("model", workload.model, "The model's name")->required();
  command.add_option("--model-version", workload.version, "Default: the highest");
  command
      .add_option("--input-format", workload.input_format, "Default: by extension, or else json")
      ->check(CLI::IsMember({"json", "jsonl", "npy", "txt", "csv", "tsv"}));
  command
      .add_option("--output", workload.outputs,
                  "An output to return, or ragtime.embedding; may be repeated. Default: all")
      ->allow_extra_args(false)
      ->default_str("");
  command
      .add_option("--reduce", workload.reduction,
                  "Pool over the steps, or pick along the last axis")
      ->check(CLI::IsMember({"none", "mean", "max", "first", "last", "argmax"}));
  command.add_flag("--normalize", workload.normalize,
                   "To an L2 norm of 1; for argmax, score by softmax");
  command.add_flag("--nonzeros", workload.nonzeros,
                   "Only the values that are not zero, with indices");
  AddGradient(command, workload);
  command.add_option("--priority", workload.priority, "1 goes first; 0 for the model's default")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--text-column", workload.columns.text,
                     "The column or key that has the texts");
  command.add_option("--pair-column", workload.columns.pair,
                     "The same for the second texts of pairs. Default: pair or text_pair");
  command.add_flag_function(
      "--truncate,!--no-truncate", [&workload](int64_t count) { workload.truncate = count > 0; },
      "Whether to cut a text that is too long. Default: the model's setting");
  command.add_option("--prompt-name", workload.prompt_name, "Which of the model's prompts to use");
  return command
      .add_option("file", workload.files,
                  "Sequences in .json, .jsonl or .npy, or texts in those, .txt or .csv; - reads "
                  "standard input")
      ->type_name("[INPUT=]FILE")
      ->default_str("");
}

void AddChat(CLI::App& app, ChatOptions& options) {
  CLI::App& chat = AddCommand(app, "chat", "Talk to a model that generates");
  chat.add_option("model", options.model, "The model's name")->required();
  chat.add_option("message", options.words,
                  "Default: each line of standard input, as one conversation")
      ->default_str("");
  chat.add_option("--model-version", options.version, "Default: the highest");
  CLI::Option* raw = chat.add_flag("--raw", options.is_raw,
                                   "Send plain prompts, with no chat template and no history");
  chat.add_option("--system", options.system, "The system prompt")->excludes(raw);
  chat.add_option("--max-tokens", options.max_tokens,
                  "Of each answer. Default: up to the context's end")
      ->check(CLI::PositiveNumber.description(""));
  chat.add_option("--temperature", options.temperature,
                  "Default: the model's, or else 0, for the likeliest");
  chat.add_option("--top-p", options.top_p,
                  "Sample among the tokens that have this much probability");
  chat.add_option("--seed", options.seed, "Default: a random one")
      ->check(CLI::NonNegativeNumber.description(""));
  chat.add_option("--stop", options.stops, "A text that ends an answer; may be repeated")
      ->allow_extra_args(false)
      ->default_str("");
  chat.add_option("--cache-salt", options.cache_salt,
                  "Share the prefix cache only with those who know it");
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  CLI::App& predict =
      AddCommand(app, "predict", "Send sequences or texts, and get padded outputs with masks");
  AddWorkload(predict, arguments.workload)->required();
  predict.add_option("--padding-value", arguments.workload.padding_value, "What pads the outputs");
  predict
      .add_option("--format", arguments.predict.format,
                  "Default: jsonl, which streams, for JSON Lines, text and CSV, and else table")
      ->check(CLI::IsMember({"table", "json", "jsonl", "npy"}));
  predict.add_option("--folder", arguments.predict.folder, "Where --format=npy writes");
  predict.add_flag("--progress", arguments.predict.progress, "Show it even without a terminal");
  CLI::Option* id =
      predict.add_option("--sequence-id", arguments.predict.sequence_id,
                         "Send a chunk of this sequence, whose state the server holds");
  id->needs(predict.add_option("--chunk", arguments.predict.chunk, "Its number, from 1")
                ->check(CLI::PositiveNumber.description(""))
                ->default_str("")
                ->needs(id));
  predict.add_flag("--last", arguments.predict.is_last_chunk, "It ends the sequence")->needs(id);

  AddChat(app, arguments.chat);

  AddCommand(app, "models", "List the models, or describe one")
      .add_option("model", arguments.workload.model, "The model's name");
  AddCommand(app, "health", "Exit with 0 if the server is ready")
      .add_flag("--live", arguments.only_live, "Ask only whether it is live");

  CLI::App& bench = AddCommand(app, "bench", "Measure throughput and latency");
  BenchOptions& options = arguments.bench;
  const CLI::Validator positive = CLI::Range(1e-3, 1e8).description("");
  CLI::Option* files = AddWorkload(bench, arguments.workload);
  bench
      .add_option("--length", options.length, "Without files, make up this many steps. Default: 16")
      ->check(positive)
      ->default_str("")
      ->excludes(files);
  bench.add_option("--sequences", options.sequences, "How many go in each request")
      ->check(CLI::Range(1, 1 << 20).description(""));
  bench.add_option("--seconds", options.seconds, "How long to send")->check(positive);
  CLI::Option* closed =
      bench.add_option("--concurrency", options.concurrency, "Closed loop: requests in flight")
          ->check(positive);
  bench.add_option("--rate", options.rate, "Open loop: requests a second, at random times")
      ->check(positive)
      ->excludes(closed)
      ->default_str("");
  bench.add_flag("--json", options.json, "Print the result as JSON");
  bench.add_flag("--progress", options.progress, "Show it even without a terminal");
}

absl::Status Run(const std::string& command, Arguments& arguments) {
  arguments.connection.timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(arguments.timeout));
  const client::Client client(arguments.server, arguments.connection);
  if (command == "predict") return Predict(client, arguments.workload, arguments.predict);
  if (command == "bench") return Bench(client, arguments.workload, arguments.bench);
  if (command == "chat") return Chat(client, arguments.chat);
  if (command == "models") return Models(client, arguments.workload.model);
  return Health(client, arguments.only_live);
}

int Main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);  // This gives std::cin a buffer, so that in_avail() works.
  CLI::App app("A client for ragtime-server.", "ragtime");
  app.set_version_flag("--version", [&app]() -> std::string {
    if (app.get_subcommands().empty()) return RAGTIME_VERSION;
    throw CLI::ValidationError("--version takes no command. --model-version picks a model's");
  });
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();
  Arguments arguments;
  AddConnectionFlags(app, arguments);
  AddCommands(app, arguments);
  const std::optional<int> exit_status = ParseFlags(
      app, argc, argv,
      {"--server", "--tls", "--ca-cert", "--client-cert", "--client-key", "--token-file"});
  if (exit_status) return *exit_status;

  absl::Status status = Run(app.get_subcommands()[0]->get_name(), arguments);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status.Update(Invalid("cannot write the output"));
  }
  if (status.ok()) return 0;
  if (absl::IsUnavailable(status)) status = Within(arguments.server, status);
  fmt::print(stderr, "ragtime: {}: {}\n", absl::StatusCodeToString(status.code()),
             MessageOf(status));
  return 1;
}

}  // namespace
}  // namespace ragtime::cli

int main(int argc, char** argv) try {
  // Debian builds Abseil with deadlock detection on, which slows down each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return ragtime::cli::Main(argc, argv);
} catch (const std::exception& error) {  // For example, fmt::print throws if the disk is full.
  std::fprintf(stderr, "ragtime: %s\n", error.what());
  return 1;
}

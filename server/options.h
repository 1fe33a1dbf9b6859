#ifndef RAGTIME_SERVER_OPTIONS_H_
#define RAGTIME_SERVER_OPTIONS_H_

#include <optional>
#include <string>
#include <variant>

#include "server/core/auth.h"
#include "server/limits.h"
#include "server/profiler.h"
#include "server/repository/discovery.h"

namespace ragtime {

// What the command line and the RAGTIME_* environment variables say.
struct Options {
  ModelPaths model_paths;
  std::vector<std::string> plugins;
  bool check = false;
  std::string graphviz;
  ProfileOptions profile;
  bool allow_load = false;
  double poll_seconds = 0;
  // Whether to exit if any model fails to load at start-up. By default, the server exits only if no
  // model loads and none can be loaded later.
  std::optional<bool> exit_on_error;
  // Whether a model that fails to load at start-up keeps the server unready.
  bool strict_readiness = true;
  int threads = 1;
  std::optional<int64_t> device_bytes;

  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int http_port = 8000;
  int metrics_port = 8002;
  std::optional<int> probe_port;
  std::optional<int> https_port;
  std::vector<std::string> page_origins;
  SecurityFiles security;
  Limits limits;

  double grace_seconds = 5;
  double drain_seconds = 20;
  double max_connection_seconds = 0;
  std::string log_format = "text";
  std::string log_level = "info";
};

// Returns the options or, after printing help or an error, the program's exit status.
std::variant<Options, int> ParseOptions(int argc, char** argv);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_OPTIONS_H_

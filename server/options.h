#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <string>
#include <variant>
#include <vector>

namespace ragtime {

// The command line.
struct Options {
  std::vector<std::string> paths;
  std::vector<std::string> settings;
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int http_port = 8000;
  int metrics_port = 8002;
  int threads = 1;
  bool check = false;
};

// The options, or else an exit status, once help or an error has been printed.
std::variant<Options, int> ParseOptions(int argc, char** argv);

}  // namespace ragtime

#endif  // SERVER_OPTIONS_H_

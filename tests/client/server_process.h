#ifndef RAGTIME_TESTS_CLIENT_SERVER_PROCESS_H_
#define RAGTIME_TESTS_CLIENT_SERVER_PROCESS_H_

#include <re2/re2.h>

#include <csignal>
#include <cstdio>
#include <string>

namespace ragtime::client {

// A real server, on free ports. The arguments go through a shell.
class ServerProcess {
 public:
  explicit ServerProcess(const std::string& arguments)
      : log_(popen(("echo $$; exec '" RAGTIME_SERVER "' " + arguments +
                    " --grpc-port=0 --http-port=0 --metrics-port=0 2>&1")
                       .c_str(),
                   "r")) {
    for (char line[1000]; std::fgets(line, sizeof line, log_) != nullptr;) {
      RE2::FullMatch(line, "(\\d+)\n", &pid_);
      RE2::PartialMatch(line, "gRPC on ([^,]+)", &address_);
      if (RE2::PartialMatch(line, "info ready")) break;
    }
  }
  ServerProcess(const ServerProcess&) = delete;
  ~ServerProcess() {
    if (pid_ > 0) kill(pid_, SIGINT);
    for (char line[1000]; std::fgets(line, sizeof line, log_) != nullptr;) continue;
    pclose(log_);
  }

  const std::string& address() const { return address_; }

 private:
  std::FILE* log_;
  pid_t pid_ = 0;
  std::string address_;
};

}  // namespace ragtime::client

#endif  // RAGTIME_TESTS_CLIENT_SERVER_PROCESS_H_

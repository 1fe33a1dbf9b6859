#ifndef RAGTIME_CLIENT_CLI_PROGRESS_H_
#define RAGTIME_CLIENT_CLI_PROGRESS_H_

#include <chrono>
#include <optional>
#include <string>

namespace ragtime::cli {

// A line on standard error that redraws itself, ten times a second at most.
class Progress {
 public:
  explicit Progress(bool enabled) : enabled_(enabled) {}
  ~Progress() { Clear(); }

  // Shows the text, after a progress bar if the share that is done is known.
  void Show(std::optional<double> share, const std::string& text);
  // Erases the line, to make room for other output.
  void Clear();

 private:
  const bool enabled_;
  bool showing_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_PROGRESS_H_

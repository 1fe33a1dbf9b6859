#ifndef RAGTIME_BASE_PROGRESS_H_
#define RAGTIME_BASE_PROGRESS_H_

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string>

namespace ragtime {

// A line on standard error that redraws itself, ten times a second at most.
class Progress {
 public:
  explicit Progress(bool enabled) : enabled_(enabled) {}
  ~Progress() { Clear(); }

  // Shows the text, after a progress bar if the share that is done is known.
  void Show(std::optional<double> share, const std::string& text) {
    constexpr int kWidth = 30;
    const auto now = std::chrono::steady_clock::now();
    if (!enabled_ || now < next_draw_) return;
    next_draw_ = now + std::chrono::milliseconds(100);
    showing_ = true;
    const double done = std::clamp(share.value_or(0), 0.0, 1.0);
    const std::string filled(static_cast<size_t>(done * kWidth), '#');
    const std::string bar = fmt::format("[{:<{}}] {:3.0f}%  ", filled, kWidth, 100 * done);
    fmt::print(stderr, "\r{}{}\x1b[K", share ? bar : "", text);
  }

  // Erases the line, to make room for other output.
  void Clear() {
    if (showing_) std::fputs("\r\x1b[K", stderr);
    showing_ = false;
  }

 private:
  const bool enabled_;
  bool showing_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace ragtime

#endif  // RAGTIME_BASE_PROGRESS_H_

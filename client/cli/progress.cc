#include "client/cli/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

namespace ragtime::cli {

void Progress::Show(std::optional<double> share, const std::string& text) {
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

void Progress::Clear() {
  if (showing_) std::fputs("\r\x1b[K", stderr);
  showing_ = false;
}

}  // namespace ragtime::cli

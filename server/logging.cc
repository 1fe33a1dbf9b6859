#include "server/logging.h"

#include <google/protobuf/stubs/common.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <thread>

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#else
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

#include "engine/json/writer.h"
#include "server/log_queue.h"

namespace ragtime {
namespace {

class MessageAsJson : public spdlog::custom_flag_formatter {
  void format(const spdlog::details::log_msg& event, const std::tm& /*time*/,
              spdlog::memory_buf_t& to) override {
    const std::string text = JsonString({event.payload.data(), event.payload.size()});
    to.append(text.data(), text.data() + text.size());
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<MessageAsJson>();
  }
};

// Protobuf logs malformed requests. Their clients get an error anyway, so that is only for
// debugging.
void LogForProtobuf(bool is_fatal, std::string_view text) {
  spdlog::log(is_fatal ? spdlog::level::err : spdlog::level::debug, "protobuf: {:?}", text);
}

// Protobuf has a log of its own up to version 21, which is Debian's, and then uses Abseil's.
void RedirectProtobufLog() {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel severity, const char*, int, const std::string& text) {
        LogForProtobuf(severity == google::protobuf::LOGLEVEL_FATAL, text);
      });
#else
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      LogForProtobuf(entry.log_severity() == absl::LogSeverity::kFatal, entry.text_message());
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);  // Threads may log until the process has ended.
#endif
}

}  // namespace

void StartLogging(const std::string& format, const std::string& level) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<MessageAsJson>('J').set_pattern(
      format == "json" ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l","message":%J})"
                       : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  spdlog::set_default_logger(spdlog::stderr_color_mt("ragtime"));
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(level));
  RedirectProtobufLog();
}

void LogInBackground() {
  spdlog::sink_ptr& sink = spdlog::default_logger()->sinks().front();
  const auto queue = std::make_shared<LogQueue>(sink);
  sink = queue;
  // Nothing can join this thread, since its reader may never come back.
  std::thread([queue] { queue->WriteForever(); }).detach();
}

bool FinishLogging() {
  auto* queue = dynamic_cast<LogQueue*>(spdlog::default_logger()->sinks().front().get());
  return queue == nullptr || queue->AwaitWritten(absl::Seconds(2));
}

}  // namespace ragtime

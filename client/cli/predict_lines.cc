#include "client/cli/predict_lines.h"

#include <deque>
#include <future>

#include "base/files.h"
#include "base/progress.h"
#include "client/cli/json_input.h"
#include "client/cli/print.h"
#include "client/cli/text_input.h"

namespace ragtime::cli {
namespace {

// This many requests in flight are enough to fill a server's minibatches.
constexpr size_t kMostInFlight = 128;
constexpr size_t kMostBytesInFlight = 64 << 20;

// The lines that were sent, but whose answers have not been printed.
class Window {
 public:
  Window(const client::Client& client, Progress& progress, uintmax_t file_bytes)
      : client_(client), progress_(progress), file_bytes_(file_bytes) {}

  void Add(int64_t number, size_t bytes, const Ids& ids,
           const absl::StatusOr<client::Request>& request) {
    const auto answer = std::make_shared<std::promise<absl::StatusOr<client::Prediction>>>();
    lines_.push_back({number, bytes, ids, answer->get_future()});
    bytes_in_flight_ += bytes;
    if (!request.ok()) {
      answer->set_value(request.status());
      return;
    }
    client_.Predict(*request,
                    [answer](auto prediction) { answer->set_value(std::move(prediction)); });
  }

  // Prints answers until at most `lines_left` lines are in flight. It fails on an error that is not
  // the line's own fault, since every later line would fail too.
  absl::Status PrintUntil(size_t lines_left) {
    while (lines_.size() > lines_left || bytes_in_flight_ > kMostBytesInFlight) {
      Line line = std::move(lines_.front());
      lines_.pop_front();
      RAGTIME_RETURN_IF_ERROR(Within(fmt::format("line {}", line.number), Print(line)));
      bytes_in_flight_ -= line.bytes;
      bytes_done_ += line.bytes;
      ++printed_;
      std::optional<double> share;
      if (file_bytes_ > 0)
        share = static_cast<double>(bytes_done_) / static_cast<double>(file_bytes_);
      progress_.Show(share, fmt::format("{} lines, {} bad", printed_, bad_));
    }
    return absl::OkStatus();
  }

  absl::Status FinalStatus() const {
    if (printed_ == 0) return Invalid("it is empty");
    return bad_ == 0 ? absl::OkStatus() : Invalid("{} of {} lines failed", bad_, printed_);
  }

 private:
  struct Line {
    int64_t number;
    size_t bytes;
    Ids ids;
    std::future<absl::StatusOr<client::Prediction>> answer;
  };

  absl::Status Print(Line& line) {
    const absl::StatusOr<client::Prediction> answer = line.answer.get();
    const absl::Status& status = answer.status();
    if (!answer.ok()) {
      if (!IsInvalidArgument(status) && !IsResourceExhausted(status) &&
          !IsDeadlineExceeded(status)) {
        return status;
      }
      ++bad_;
      progress_.Clear();
      fmt::print(stderr, "ragtime: line {}: {}\n", line.number, MessageOf(status));
    }
    return PrintJsonLine(line.number, answer, line.ids, stdout);
  }

  const client::Client& client_;
  Progress& progress_;
  const uintmax_t file_bytes_;  // 0 for a pipe.
  std::deque<Line> lines_;
  size_t bytes_in_flight_ = 0;
  size_t bytes_done_ = 0;
  int64_t printed_ = 0;
  int64_t bad_ = 0;
};

}  // namespace

absl::Status PredictLines(const client::Client& client, const Workload& workload,
                          const v1::DescribeResponse& model, const InputFile& file,
                          bool show_progress) {
  RAGTIME_ASSIGN_OR_RETURN(const auto stream, file.Open());
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(file.path, no_size);
  Progress progress(show_progress);
  Window window(client, progress, no_size ? 0 : size);

  const auto send = [&](int64_t line, size_t bytes, absl::FunctionRef<absl::Status(Inputs&)> add) {
    client::Request request = workload.NewRequest();
    Inputs inputs(model, request, workload.columns);
    const absl::Status status = add(inputs);
    window.Add(line, bytes, inputs.ids(),
               status.ok() ? absl::StatusOr<client::Request>(std::move(request)) : status);
  };
  const auto print = [&] {
    // Whoever feeds a pipe may be waiting for the answers so far.
    const bool would_block = stream->rdbuf()->in_avail() <= 0;
    absl::Status status = window.PrintUntil(would_block ? 0 : kMostInFlight);
    if (would_block) std::fflush(stdout);
    return status;
  };

  if (file.has_texts()) {
    const absl::Status status =
        ReadTexts(*stream, file.format, workload.columns, [&](const TextRecord& record) {
          send(record.line, record.bytes, [&](Inputs& inputs) { return record.AddTo(inputs); });
          return print();
        });
    RAGTIME_RETURN_IF_ERROR(window.PrintUntil(0));
    RAGTIME_RETURN_IF_ERROR(status);
  } else {
    int64_t number = 0;
    for (std::string line; std::getline(*stream, line);) {
      ++number;
      if (!Trimmed(line).empty()) {
        send(number, line.size() + 1,
             [&](Inputs& inputs) { return AddJsonRecord(line, file.input, inputs); });
      }
      RAGTIME_RETURN_IF_ERROR(print());
    }
  }
  if (stream->bad()) return LastSystemError();
  RAGTIME_RETURN_IF_ERROR(window.PrintUntil(0));
  return window.FinalStatus();
}

}  // namespace ragtime::cli

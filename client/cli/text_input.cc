#include "client/cli/text_input.h"

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/utf8.h"

namespace ragtime::cli {
namespace {

using Take = absl::FunctionRef<absl::Status(const TextRecord&)>;
using Row = std::vector<std::string>;

// Reads lines that end in LF, CRLF or CR.
class Lines {
 public:
  explicit Lines(std::istream& stream) : stream_(stream) {}

  // Returns false at the end, or once there is an error.
  bool Next(std::string& line) {
    if (!status_.ok()) return false;
    if (next_ > buffer_.size()) {
      if (!std::getline(stream_, buffer_)) return false;
      if (buffer_.ends_with('\r')) buffer_.pop_back();
      next_ = 0;
    }
    const size_t end = std::min(buffer_.find('\r', next_), buffer_.size());
    line.assign(buffer_, next_, end - next_);
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    next_ = end + 1;
    ++number_;
    if (absl::StrContains(line, '\0') || line.starts_with("\xFF\xFE") ||
        line.starts_with("\xFE\xFF")) {
      status_ =
          Invalid("line {}: it is UTF-16, or no text at all; save the file as UTF-8", number_);
    }
    return status_.ok();
  }

  bool NextNotBlank(std::string& line) {
    while (Next(line)) {
      if (!Trimmed(line).empty()) return true;
    }
    return false;
  }

  int64_t number() const { return number_; }  // That of the last line.
  absl::Status status() const { return stream_.bad() ? LastSystemError() : status_; }

 private:
  std::istream& stream_;
  std::string buffer_;  // It reaches to the next LF.
  size_t next_ = 1;
  int64_t number_ = 0;
  absl::Status status_;
};

// Appends a quoted field's text, which starts at `place` in `line` and may go on in further lines.
// It leaves `place` after the closing quote.
absl::Status ReadQuoted(Lines& lines, std::string& line, size_t& place, std::string& field) {
  const int64_t first_line = lines.number();
  while (true) {
    const size_t quote = line.find('"', place);
    field.append(line, place, quote - place);
    if (quote == std::string::npos) {
      field += '\n';
      place = 0;
      if (lines.Next(line)) continue;
      RAGTIME_RETURN_IF_ERROR(lines.status());
      return Invalid("line {}: a quote opens a field, and none closes it", first_line);
    }
    place = quote + 1;
    if (line[place] != '"') return absl::OkStatus();
    field += line[place++];
  }
}

absl::StatusOr<Row> ReadRow(Lines& lines, std::string line, char separator) {
  const int64_t first_line = lines.number();
  Row row;
  for (size_t place = 0; place <= line.size();) {
    // People type a space after a comma, and before the quote that follows it.
    const size_t start = line.find_first_not_of(' ', place);
    const bool is_quoted = start != std::string::npos && line[start] == '"';
    std::string& field = row.emplace_back();
    if (is_quoted) RAGTIME_RETURN_IF_ERROR(ReadQuoted(lines, line, place = start + 1, field));
    const size_t end = std::min(line.find(separator, place), line.size());
    if (!is_quoted) {
      field = line.substr(place, end - place);
    } else if (line.find_first_not_of(' ', place) < end) {
      return Invalid(
          "line {}: text follows a field's closing quote. Within quotes, write a quote twice",
          first_line);
    }
    place = end + 1;
  }
  return row;
}

// Returns the first separator outside quotes.
char SeparatorOf(const std::string& header, char fallback) {
  bool is_quoted = false;
  for (const char c : header) {
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted && (c == ',' || c == ';' || c == '\t')) return c;
  }
  return fallback;
}

// Returns the column that has one of these names, in any case.
absl::StatusOr<std::optional<size_t>> FindColumn(const Row& header, const Row& names,
                                                 bool is_needed) {
  std::optional<size_t> found;
  for (size_t i = 0; i < header.size(); ++i) {
    const auto is_name = [&](const std::string& name) {
      return absl::EqualsIgnoreCase(Trimmed(header[i]), name);
    };
    if (std::ranges::none_of(names, is_name)) continue;
    if (found) return Invalid("two columns could be {}", Quoted(names[0]));
    found = i;
  }
  if (found || !is_needed) return found;
  const auto quote = [](std::string* to, const std::string& name) { *to += Quoted(name, 40); };
  return Invalid(
      "its first row must name the columns, but has no {} among {}. --text-column and "
      "--pair-column choose others",
      Quoted(names[0]), absl::StrJoin(absl::MakeSpan(header).subspan(0, 20), ", ", quote));
}

absl::Status ReadTable(Lines& lines, char separator, const TextColumns& columns, Take take) {
  std::string line;
  if (!lines.NextNotBlank(line)) return absl::OkStatus();
  separator = SeparatorOf(line, separator);
  // Excel takes a first line such as "sep=;" for the separator.
  if (line.size() == 5 && line.starts_with("sep=")) {
    separator = line[4];
    if (!lines.NextNotBlank(line)) return absl::OkStatus();
  }
  RAGTIME_ASSIGN_OR_RETURN(const Row header, ReadRow(lines, line, separator));
  RAGTIME_ASSIGN_OR_RETURN(const auto text, FindColumn(header, {columns.text}, true));
  RAGTIME_ASSIGN_OR_RETURN(const auto pair,
                           FindColumn(header, columns.PairNames(), !columns.pair.empty()));
  RAGTIME_ASSIGN_OR_RETURN(const auto id, FindColumn(header, {"id"}, false));

  const auto is_blank = [](const std::string& field) { return Trimmed(field).empty(); };
  while (lines.NextNotBlank(line)) {
    TextRecord record = {lines.number()};
    RAGTIME_ASSIGN_OR_RETURN(Row row, ReadRow(lines, line, separator));
    if (std::ranges::all_of(row, is_blank)) continue;  // A spreadsheet saves such rows at its end.
    for (const std::string& field : row) record.bytes += field.size() + 1;
    while (row.size() > header.size() && header.size() > 1 && is_blank(row.back())) row.pop_back();
    if (row.size() == header.size()) {
      record.text = row[text.value_or(0)];
      if (pair && !row[*pair].empty()) record.pair = row[*pair];
      if (id) record.id = Trimmed(row[*id]);
    } else {
      record.fault =
          Invalid("it has {} fields, but the header has {}. Put a text that holds {:?} in quotes",
                  row.size(), header.size(), separator);
    }
    RAGTIME_RETURN_IF_ERROR(take(record));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TextRecord::AddTo(Inputs& inputs) const {
  RAGTIME_RETURN_IF_ERROR(fault);
  if (id) {
    if (!IsUtf8(*id)) return Invalid("its id is not UTF-8; save the file as UTF-8");
    inputs.SetId(inputs.CountTexts(), nlohmann::json(*id).dump());
  }
  return inputs.AddText(text, pair);
}

absl::Status ReadTexts(std::istream& stream, const std::string& format, const TextColumns& columns,
                       Take take) {
  Lines lines(stream);
  if (format != "txt") {
    RAGTIME_RETURN_IF_ERROR(ReadTable(lines, format == "tsv" ? '\t' : ',', columns, take));
    return lines.status();
  }
  for (std::string line; lines.NextNotBlank(line);) {
    RAGTIME_RETURN_IF_ERROR(take({lines.number(), line.size() + 1, line}));
  }
  return lines.status();
}

absl::Status AddTexts(std::istream& stream, const std::string& format, Inputs& inputs) {
  const int before = inputs.CountTexts();
  RAGTIME_RETURN_IF_ERROR(
      ReadTexts(stream, format, inputs.columns(), [&](const TextRecord& record) {
        if (format == "txt") inputs.SetId(inputs.CountTexts(), std::to_string(record.line));
        return Within(fmt::format("line {}", record.line), record.AddTo(inputs));
      }));
  return inputs.CountTexts() > before ? absl::OkStatus() : Invalid("it is empty");
}

}  // namespace ragtime::cli

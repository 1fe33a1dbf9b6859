#include "engine/text/chat/lexer.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text::jinja {
namespace {

constexpr std::string_view kBlank = " \t\n\f\v";

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  absl::StatusOr<std::vector<Lexeme>> Run() && {
    while (!rest_.empty()) {
      size_t open = 0;
      while ((open = rest_.find('{', open)) != std::string::npos &&
             rest_.find_first_of("{%#", open + 1) != open + 1)
        ++open;
      if (open == std::string::npos) {
        Add(Lexeme::kData, Take(open));
      } else if (const absl::Status status = LexMarkup(open); !status.ok()) {
        return Within(fmt::format("line {}", line_), status);
      }
    }
    Add(Lexeme::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  std::string_view Take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) is_at_line_start_ = taken.ends_with('\n');
    return taken;
  }

  bool Skip(std::string_view start) {
    return rest_.starts_with(start) && !Take(start.size()).empty();
  }
  void SkipBlanks() { Take(rest_.find_first_not_of(kBlank)); }
  void Add(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, std::string(text), line_});
  }

  // Takes the data up to `open`, and the output, tag or comment that starts there.
  absl::Status LexMarkup(size_t open) {
    const bool starts_line = is_at_line_start_;
    std::string_view data = Take(open);
    const char kind = Take(2)[1];
    const size_t line_start = data.rfind('\n') + 1;
    if (Skip("-")) {
      data = data.substr(0, data.find_last_not_of(kBlank) + 1);
    } else if (!Skip("+") && kind != '{' && (line_start > 0 || starts_line) &&
               data.find_first_not_of(kBlank, line_start) == std::string::npos) {
      data = data.substr(0, line_start);
    }
    if (!data.empty()) Add(Lexeme::kData, data);

    const std::string close = {kind == '{' ? '}' : kind, '}'};
    if (kind == '#') {
      const size_t end = rest_.find(close);
      if (end == std::string::npos) return Invalid("a comment has no end");
      Take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
      TakeClose(close);
      return absl::OkStatus();
    }
    Add(kind == '{' ? Lexeme::kOutput : Lexeme::kTag, "");
    braces_ = 0;
    for (SkipBlanks(); braces_ > 0 || !TakeClose(close); SkipBlanks()) {
      if (rest_.empty()) return Invalid("{} is missing", close);
      RAGTIME_RETURN_IF_ERROR(LexInside());
    }
    Add(Lexeme::kClose, close);
    return absl::OkStatus();
  }

  bool TakeClose(const std::string& close) {
    if (Skip("-" + close)) {
      SkipBlanks();
      return true;
    }
    if (close != "}}" && Skip("+" + close)) return true;
    if (!Skip(close)) return false;
    if (close != "}}") Skip("\n");
    return true;
  }

  absl::Status LexInside() {
    const char first = rest_[0];
    const auto span_of = [&](size_t from, auto is_inside) {
      return static_cast<size_t>(std::find_if_not(rest_.begin() + from, rest_.end(), is_inside) -
                                 rest_.begin());
    };
    if (first == '"' || first == '\'') return LexString();
    if (absl::ascii_isdigit(first)) {
      size_t end = span_of(0, absl::ascii_isdigit);
      const bool follows_dot =
          lexemes_.back().kind == Lexeme::kSymbol && lexemes_.back().text == ".";
      if (!follows_dot && end + 1 < rest_.size() && rest_[end] == '.' &&
          absl::ascii_isdigit(rest_[end + 1]))
        end = span_of(end + 1, absl::ascii_isdigit);
      Add(Lexeme::kNumber, Take(end));
    } else if (absl::ascii_isalpha(first) || first == '_') {
      Add(Lexeme::kName,
          Take(span_of(0, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })));
    } else if (std::string_view("+-*/%~|.,:()[]{}<>=!").find(first) != std::string::npos) {
      const std::string_view two = rest_.substr(0, 2);
      const bool is_long =
          two == "==" || two == "!=" || two == "<=" || two == ">=" || two == "//" || two == "**";
      braces_ += first == '{' ? 1 : first == '}' ? -1 : 0;
      Add(Lexeme::kSymbol, Take(is_long ? 2 : 1));
    } else {
      return Invalid("{} was not expected", Quoted(CharacterAt(rest_, 0).bytes.In(rest_)));
    }
    return absl::OkStatus();
  }

  absl::Status LexString() {
    const std::string_view quote = Take(1);
    std::string text;
    while (!Skip(quote)) {
      if (rest_.empty()) return Invalid("a string has no end");
      if (!Skip("\\")) {
        text += Take(1);
      } else if (!rest_.empty()) {
        RAGTIME_RETURN_IF_ERROR(LexEscape(text));
      }
    }
    Add(Lexeme::kString, text);
    return absl::OkStatus();
  }

  absl::Status LexEscape(std::string& text) {
    const char letter = Take(1)[0];
    if (const size_t place = std::string_view("abfnrtv\\'\"").find(letter);
        place != std::string::npos) {
      text += "\a\b\f\n\r\t\v\\'\""[place];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      const std::string_view digits = Take(count);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), code, 16).ptr;
      if (end - digits.begin() != count || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
        return Invalid("the escape \\{} does not give a character", letter);
      text += Utf8Of(code);
    } else if (absl::ascii_isdigit(letter) || letter == 'N') {
      return Unsupported("the escape \\{} is not supported", letter);
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
    return absl::OkStatus();
  }

  std::string_view rest_;
  int line_ = 1;
  bool is_at_line_start_ = true;
  int braces_ = 0;  // Within a dict, "}}" ends no output.
  std::vector<Lexeme> lexemes_;
};

}  // namespace

absl::StatusOr<std::vector<Lexeme>> Lex(std::string_view source) {
  std::string text =
      absl::StrReplaceAll({source.data(), source.size()}, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).Run();
}

}  // namespace ragtime::text::jinja

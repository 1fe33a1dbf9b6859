// The operators that cut each string into pieces, which lie along a new last axis.

#include "engine/framework/define.h"
#include "engine/operators/strings/patterns.h"

namespace ragtime::ops {
namespace {

class Splitting : public Operator {
 public:
  DType OutputType(ValueInfos /*in*/, int output) const override {
    return output == 0 ? DType::kString : DType::kInt64;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (ValueInfo& info : out) info.shape = in[0].shape;
    out[0].shape.push_back(Dim::Unknown(Dim::kData));
    return absl::OkStatus();
  }

  // The pieces are first only counted, so that their memory is charged before it is taken.
  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t count = x.size();
    Pacer pacer(context.parallel());
    int64_t most = 0;
    for (int64_t i = 0; i < count; ++i) {
      int64_t pieces = 0;
      Split(StringAt(x, i), pacer, [&](std::string_view /*piece*/) { ++pieces; });
      if (context.output_count() > 1) context.output(1).mutable_data<int64_t>()[i] = pieces;
      most = std::max(most, pieces);
    }
    if (context.parallel().stopped()) return absl::CancelledError();
    const int64_t marks = most > 0 && has_marks_ ? 2 : 0, width = most + marks;
    RAGTIME_ASSIGN_OR_RETURN(Tensor room,
                             context.AllocateOutput(DType::kUint64, {count, width, kWordsInView}));
    auto* const pieces = room.mutable_data<std::string_view>();
    std::uninitialized_fill_n(pieces, count * width, padding_);
    for (int64_t i = 0; i < count; ++i) {
      std::string_view* next = pieces + i * width;
      if (marks > 0) *next++ = "\x02";
      Split(StringAt(x, i), pacer, [&](std::string_view piece) { *next++ = piece; });
      if (marks > 0) *next = "\x03";
    }
    Shape shape = x.shape();
    shape.push_back(width);
    RAGTIME_ASSIGN_OR_RETURN(context.output(),
                             context.AllocateStrings(shape, [&](int64_t i) { return pieces[i]; }));
    return absl::OkStatus();
  }

 protected:
  using Take = absl::FunctionRef<void(std::string_view)>;

  // It may leave out the last pieces once the pacer has stopped.
  virtual void Split(std::string_view text, Pacer& pacer, Take take) const = 0;

  std::string padding_;
  bool has_marks_ = false;  // Whether ASCII's "start of text" and "end of text" enclose the pieces.

 private:
  static constexpr int64_t kWordsInView = sizeof(std::string_view) / sizeof(uint64_t);
};

class StringSplit : public Splitting {
 public:
  explicit StringSplit(NodeReader& node)
      : delimiter_(node.Find<std::string>("delimiter").value_or("")),
        most_splits_(node.Int("maxsplit", -1)) {}

 private:
  // Without a delimiter, runs of spaces split, and those at the ends are dropped.
  void Split(std::string_view text, Pacer& pacer, Take take) const override {
    const auto skip_spaces = [&] {
      if (delimiter_.empty())
        text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    };
    skip_spaces();
    if (delimiter_.empty()) text = text.substr(0, text.find_last_not_of(' ') + 1);
    if (text.empty()) return;
    const std::string_view delimiter = delimiter_.empty() ? std::string_view(" ") : delimiter_;
    for (int64_t splits = 0; splits != most_splits_; ++splits) {
      const size_t end = text.find(delimiter);
      if (end == std::string_view::npos) break;
      if (!pacer.Continue(8)) return;
      take(text.substr(0, end));
      text.remove_prefix(end + delimiter.size());
      skip_spaces();
    }
    take(text);
  }

  const std::string delimiter_;
  const int64_t most_splits_;
};

// com.microsoft's Tokenizer, which skl2onnx puts before a TfIdfVectorizer.
class Tokenizer : public Splitting {
 public:
  explicit Tokenizer(NodeReader& node) : least_characters_(node.Require<int64_t>("mincharnum")) {
    has_marks_ = node.Require<int64_t>("mark") != 0;
    padding_ = node.Require<std::string>("pad_value");
    const std::string expression = node.Find<std::string>("tokenexp").value_or("");
    const auto separators =
        node.Find<std::vector<std::string>>("separators").value_or(std::vector<std::string>());
    constexpr size_t kMostSeparators = 1024;  // Each is a level of recursion.
    if (least_characters_ < 1 || (expression.empty() && separators.empty()) ||
        separators.size() > kMostSeparators) {
      node.Fail(Invalid("it needs a positive mincharnum, and a tokenexp or up to {} separators",
                        kMostSeparators));
      return;
    }
    if (separators.empty() ? expression == "." : separators == std::vector<std::string>{""}) {
      token_ = CompilePattern(node, "(?s).");
    } else if (separators.empty()) {
      token_ = CompilePattern(node, expression);
    } else {
      for (const std::string& each : separators) separators_.push_back(CompilePattern(node, each));
    }
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_RETURN_IF_ERROR(CheckUtf8(context.input(0)));
    return Splitting::Compute(context);
  }

 private:
  // Returns the first match from `start` on that lies between characters.
  static std::optional<text::Span> Find(const RE2& pattern, std::string_view text, size_t start,
                                        Pacer& pacer) {
    re2::StringPiece match;
    if (start > text.size() || !pacer.Continue(kCostOfMatch) ||
        !pattern.Match({text.data(), text.size()}, start, text.size(), RE2::UNANCHORED, &match,
                       1)) {
      return std::nullopt;
    }
    const auto begin = static_cast<int32_t>(match.data() - text.data());
    return text::Span{begin, begin + static_cast<int32_t>(match.size())};
  }

  static bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

  static size_t AfterCharacter(std::string_view text, size_t place) {
    while (++place < text.size() && !StartsCharacter(text[place])) {
    }
    return place;
  }

  bool IsLongEnough(std::string_view token) const {
    return std::ranges::count_if(token, StartsCharacter) >= least_characters_;
  }

  void Split(std::string_view text, Pacer& pacer, Take take) const override {
    if (token_ == nullptr) return Separate(text, 0, pacer, take);
    for (size_t start = 0; const auto match = Find(*token_, text, start, pacer);) {
      const bool is_token = IsLongEnough(match->In(text));
      if (is_token) take(match->In(text));
      start = is_token ? match->end : AfterCharacter(text, match->begin);
    }
  }

  // Each separator cuts the pieces that those before it have left.
  void Separate(std::string_view text, size_t level, Pacer& pacer, Take take) const {
    if (!IsLongEnough(text)) return;
    if (level == separators_.size()) return take(text);
    size_t start = 0;
    while (const auto match = Find(*separators_[level], text, start, pacer)) {
      Separate(text.substr(start, match->begin - start), level + 1, pacer, take);
      start = match->size() > 0 ? match->end : AfterCharacter(text, match->begin);
    }
    if (start < text.size() && pacer.Continue(0))
      Separate(text.substr(start), level + 1, pacer, take);
  }

  const int64_t least_characters_;
  std::unique_ptr<const RE2> token_;
  std::vector<std::unique_ptr<const RE2>> separators_;
};

}  // namespace

std::unique_ptr<Operator> MakeStringSplit(NodeReader& node) { return Make<StringSplit>(node); }
std::unique_ptr<Operator> MakeTokenizer(NodeReader& node) { return Make<Tokenizer>(node); }

}  // namespace ragtime::ops

#include "engine/text/chat/parser.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/utf8.h"
#include "engine/text/chat/lexer.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text::jinja {
namespace {

// These bound the stack, of the parser and of whatever walks the tree.
constexpr int kMostNesting = 64;
constexpr int kMostHeight = 200;

constexpr size_t kMostSourceBytes = 256 << 10;

using Names = std::initializer_list<std::string_view>;

// After its first error it sees only the end of the source, so every loop ends.
class Parser {
 public:
  explicit Parser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  absl::StatusOr<Node> Run() && {
    Node body = Body({});
    RAGTIME_RETURN_IF_ERROR(status_);
    return body;
  }

 private:
  // Counts one level of recursion for as long as it lives.
  struct Nesting {
    explicit Nesting(Parser& owner) : parser(owner) {
      if (++parser.nesting_ > kMostNesting) parser.Fail(Invalid("it is nested too deeply"));
    }
    ~Nesting() { --parser.nesting_; }
    Parser& parser;
  };

  const Lexeme& next(size_t ahead = 0) const {
    return lexemes_[std::min(place_ + ahead, lexemes_.size() - 1)];
  }
  bool at_end() const { return next().kind == Lexeme::kEnd; }

  bool Sees(std::string_view word, size_t ahead = 0) const {
    const Lexeme& lexeme = next(ahead);
    return (lexeme.kind == Lexeme::kName || lexeme.kind == Lexeme::kSymbol) && lexeme.text == word;
  }
  bool SeesOneOf(Names words, size_t ahead = 0) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return Sees(word, ahead); });
  }
  bool Accept(std::string_view word) { return Sees(word) && ++place_ > 0; }

  void Fail(const absl::Status& failure) {
    status_.Update(Within(fmt::format("line {}", next().line), failure));
    place_ = lexemes_.size();
  }
  void FailFor(std::string_view expected) {
    Fail(Invalid("{} was expected, but there is {}", expected,
                 at_end() ? "no more" : Quoted(next().text, 30)));
  }
  void Expect(std::string_view word) {
    if (!Accept(word)) FailFor(Quoted(word));
  }
  std::string Expect(Lexeme::Kind kind, std::string_view what) {
    if (next().kind == kind) return lexemes_[place_++].text;
    FailFor(what);
    return "";
  }
  std::string Name() { return Expect(Lexeme::kName, "a name"); }
  void Close() { Expect(Lexeme::kClose, "the end of the tag"); }

  Node Make(Node::Kind kind, std::string name, std::vector<Node> parts) {
    Node node = {
        .kind = kind, .name = std::move(name), .parts = std::move(parts), .line = next().line};
    for (const Node& part : node.parts) node.height = std::max(node.height, part.height + 1);
    if (node.height > kMostHeight) Fail(Invalid("it is nested too deeply"));
    return node;
  }
  template <typename... Parts>
  Node MakeOf(Node::Kind kind, std::string name, Parts... parts) {
    std::vector<Node> list;
    (list.push_back(std::move(parts)), ...);
    return Make(kind, std::move(name), std::move(list));
  }
  static Node Literal(Value value) { return {.literal = std::move(value)}; }

  // Statements.

  // Parses up to a tag that starts with one of `ends`, and leaves that word next.
  Node Body(Names ends) {
    const Nesting nesting(*this);
    std::vector<Node> statements;
    while (!at_end()) {
      const Lexeme& lexeme = lexemes_[place_++];
      if (lexeme.kind == Lexeme::kData) {
        statements.push_back(MakeOf(Node::kPrint, "", Literal(Value(Text(lexeme.text)))));
      } else if (lexeme.kind == Lexeme::kOutput) {
        statements.push_back(MakeOf(Node::kPrint, "", Tuple()));
        Close();
      } else if (SeesOneOf(ends)) {
        return Make(Node::kBody, "", std::move(statements));
      } else {
        statements.push_back(Tag());
        Close();
      }
    }
    if (ends.size() > 0) FailFor(ends.end()[-1]);
    return Make(Node::kBody, "", std::move(statements));
  }

  Node BodyUntil(std::string_view end) {
    Close();
    Node body = Body({end});
    Expect(end);
    return body;
  }

  // It leaves the end of its last tag next.
  Node Tag() {
    const std::string name = Name();
    if (name == "if") return If();
    if (name == "for") return For();
    if (name == "set") return Set();
    if (name == "macro") return Macro();
    if (name == "generation")
      return BodyUntil("endgeneration");  // It only marks text for training.
    if (name == "break") return Make(Node::kBreak, "", {});
    if (name != "continue") Fail(Unsupported("the tag {} is not supported here", name));
    return Make(Node::kContinue, "", {});
  }

  Node If() {
    const Nesting nesting(*this);
    Node condition = Expression();
    Close();
    Node then = Body({"elif", "else", "endif"});
    Node otherwise = {Node::kBody};
    if (Accept("elif")) {
      otherwise = If();
    } else if (Accept("else")) {
      otherwise = BodyUntil("endif");
    } else {
      Expect("endif");
    }
    return MakeOf(Node::kIf, "", std::move(condition), std::move(then), std::move(otherwise));
  }

  Node Targets() {
    const bool has_brackets = Accept("(");
    std::vector<Node> names;
    do {
      names.push_back(Make(Node::kVariable, Name(), {}));
    } while (Accept(","));
    if (has_brackets) Expect(")");
    return names.size() == 1 ? std::move(names[0]) : Make(Node::kList, "", std::move(names));
  }

  Node For() {
    Node targets = Targets();
    Expect("in");
    Node elements = Or();
    Node condition = Accept("if") ? Expression() : Literal(Value(true));
    Close();
    Node body = Body({"else", "endfor"});
    Node if_none = {Node::kBody};
    if (Accept("else")) {
      if_none = BodyUntil("endfor");
    } else {
      Expect("endfor");
    }
    return MakeOf(Node::kFor, "", std::move(targets), std::move(elements), std::move(condition),
                  std::move(body), std::move(if_none));
  }

  Node Set() {
    Node target = Targets();
    if (target.kind == Node::kVariable && Accept("."))
      target = MakeOf(Node::kAttribute, Name(), std::move(target));
    Node value = Accept("=") ? Tuple() : BodyUntil("endset");
    return MakeOf(Node::kSet, "", std::move(target), std::move(value));
  }

  Node Macro() {
    const std::string name = Name();
    std::vector<Node> parts;
    Expect("(");
    ForEachUntil(")", [&] {
      const std::string parameter = Name();
      parts.push_back(Accept("=") ? Expression() : Node());
      parts.back().keyword = parameter;
    });
    parts.push_back(BodyUntil("endmacro"));
    return Make(Node::kMacro, name, std::move(parts));
  }

  // Expressions, from the loosest operators to the tightest.

  void ForEachUntil(std::string_view end, absl::FunctionRef<void()> parse) {
    while (!at_end() && !Sees(end)) {
      parse();
      if (!Accept(",")) break;
    }
    Expect(end);
  }

  // A tuple is taken for a list.
  Node Tuple() {
    Node first = Expression();
    if (!Sees(",")) return first;
    std::vector<Node> items;
    items.push_back(std::move(first));
    while (Accept(",") && !Sees(")") && next().kind != Lexeme::kClose)
      items.push_back(Expression());
    return Make(Node::kList, "", std::move(items));
  }

  Node Expression() {
    const Nesting nesting(*this);
    Node value = Or();
    while (Accept("if")) {
      Node condition = Or();
      Node otherwise = Accept("else") ? Expression() : Node();
      value =
          MakeOf(Node::kChoice, "", std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
  }

  Node LeftToRight(Names operators, Node (Parser::*operand)()) {
    Node left = (this->*operand)();
    while (SeesOneOf(operators)) {
      const std::string name = lexemes_[place_++].text;
      left = MakeOf(Node::kBinary, name, std::move(left), (this->*operand)());
    }
    return left;
  }

  Node Or() { return LeftToRight({"or"}, &Parser::And); }
  Node And() { return LeftToRight({"and"}, &Parser::Not); }

  Node Not() {
    if (!Accept("not")) return Comparison();
    const Nesting nesting(*this);
    return MakeOf(Node::kUnary, "not", Not());
  }

  Node Comparison() {
    const auto sees_operator = [&] {
      return SeesOneOf({"==", "!=", "<", "<=", ">", ">=", "in"}) || (Sees("not") && Sees("in", 1));
    };
    Node left = Sum();
    if (!sees_operator()) return left;
    const bool is_negated = Accept("not");
    const std::string name = lexemes_[place_++].text;
    Node comparison = MakeOf(Node::kBinary, name, std::move(left), Sum());
    if (sees_operator()) Fail(Unsupported("a chain of comparisons is not supported"));
    return is_negated ? MakeOf(Node::kUnary, "not", std::move(comparison)) : std::move(comparison);
  }

  Node Sum() { return LeftToRight({"+", "-"}, &Parser::Concatenation); }
  Node Concatenation() { return LeftToRight({"~"}, &Parser::Product); }
  Node Product() { return LeftToRight({"*", "/", "//", "%"}, &Parser::Filtered); }

  Node Filtered() {
    Node value = Signed();
    while (SeesOneOf({"|", "is"})) {
      if (Accept("|")) {
        value = Applied(Node::kFilter, Name(), std::move(value));
        continue;
      }
      Expect("is");
      const bool is_negated = Accept("not");
      value = Applied(Node::kTest, Name(), std::move(value));
      if (is_negated) value = MakeOf(Node::kUnary, "not", std::move(value));
    }
    return value;
  }

  std::vector<Node> Arguments(std::vector<Node> arguments) {
    ForEachUntil(")", [&] {
      const std::string keyword = next().kind == Lexeme::kName && Sees("=", 1) ? Name() : "";
      if (!keyword.empty()) Expect("=");
      arguments.push_back(Expression());
      arguments.back().keyword = keyword;
    });
    return arguments;
  }

  Node Applied(Node::Kind kind, const std::string& name, Node subject) {
    std::vector<Node> arguments;
    arguments.push_back(std::move(subject));
    if (Accept("(")) return Make(kind, name, Arguments(std::move(arguments)));
    // A test may have one argument without brackets.
    const bool is_value =
        next().kind == Lexeme::kString || next().kind == Lexeme::kNumber || Sees("[") ||
        (next().kind == Lexeme::kName && !SeesOneOf({"and", "else", "if", "is", "or"}));
    if (kind == Node::kTest && is_value) arguments.push_back(Postfixed());
    return Make(kind, name, std::move(arguments));
  }

  Node Signed() {
    if (!Accept("-")) return Postfixed();
    const Nesting nesting(*this);
    return MakeOf(Node::kBinary, "-", Literal(Value(int64_t{0})), Signed());
  }

  Node Postfixed() {
    Node value = Primary();
    while (SeesOneOf({".", "["})) {
      if (Accept("[")) {
        value = Subscript(std::move(value));
      } else if (Expect("."); next().kind == Lexeme::kNumber) {
        value = MakeOf(Node::kIndex, "", std::move(value), Primary());
      } else if (const std::string name = Name(); Sees("(")) {
        value = Applied(Node::kMethod, name, std::move(value));
      } else {
        value = MakeOf(Node::kAttribute, name, std::move(value));
      }
    }
    return value;
  }

  Node Subscript(Node owner) {
    std::vector<Node> parts;
    parts.push_back(std::move(owner));
    do {
      parts.push_back(SeesOneOf({":", "]"}) ? Literal(Value::None()) : Expression());
    } while (parts.size() < 4 && Accept(":"));
    Expect("]");
    if (parts.size() == 2) return Make(Node::kIndex, "", std::move(parts));
    parts.resize(4, Literal(Value::None()));
    return Make(Node::kSlice, "", std::move(parts));
  }

  Node Primary() {
    if (next().kind == Lexeme::kString) {
      std::string text;
      while (next().kind == Lexeme::kString) text += lexemes_[place_++].text;
      return Literal(Value(Text(text)));
    }
    if (next().kind == Lexeme::kNumber) return Number(lexemes_[place_++].text);
    if (next().kind == Lexeme::kName) return Named(Name());
    std::vector<Node> parts;
    if (Accept("[")) {
      ForEachUntil("]", [&] { parts.push_back(Expression()); });
      return Make(Node::kList, "", std::move(parts));
    }
    if (Accept("{")) {
      ForEachUntil("}", [&] {
        parts.push_back(Expression());
        Expect(":");
        parts.push_back(Expression());
      });
      return Make(Node::kDict, "", std::move(parts));
    }
    if (!Accept("(")) FailFor("a value");
    Node inner = Sees(")") || at_end() ? Make(Node::kList, "", {}) : Tuple();
    Expect(")");
    return inner;
  }

  Node Number(const std::string& text) {
    int64_t integer = 0;
    double number = 0;
    if (absl::SimpleAtoi(text, &integer)) return Literal(Value(integer));
    if (text.find('.') == std::string::npos || !absl::SimpleAtod(text, &number))
      Fail(Invalid("a number is too large"));
    return Literal(Value(number));
  }

  Node Named(const std::string& name) {
    if (name == "true" || name == "True") return Literal(Value(true));
    if (name == "false" || name == "False") return Literal(Value(false));
    if (name == "none" || name == "None") return Literal(Value::None());
    if (!Accept("(")) return Make(Node::kVariable, name, {});
    return Make(Node::kCall, name, Arguments({}));
  }

  const std::vector<Lexeme> lexemes_;
  size_t place_ = 0;
  int nesting_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Node> Parse(std::string_view source) {
  if (source.size() > kMostSourceBytes)
    return Invalid("it has {} bytes, past the limit of {}", source.size(), kMostSourceBytes);
  if (!IsUtf8(source) || source.find('\0') != std::string::npos)
    return Invalid("it is not UTF-8 text");
  RAGTIME_ASSIGN_OR_RETURN(std::vector<Lexeme> lexemes, Lex(source));
  return Parser(std::move(lexemes)).Run();
}

}  // namespace ragtime::text::jinja

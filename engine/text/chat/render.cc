#include "engine/text/chat/render.h"

#include <deque>

#include "base/status.h"
#include "engine/text/chat/builtins.h"

namespace ragtime::text::jinja {
namespace {

// Work counts the bytes that are made or copied. A node counts as this many, and the total takes
// about a second.
constexpr int64_t kWorkOfNode = 64;
constexpr int64_t kMostWork = 256 << 20;

constexpr int kMostCallDepth = 400;  // Of nodes, through all the macros that are running.

// After its first error, it skips all that is left.
class Renderer {
 public:
  explicit Renderer(Variables variables) { scopes_.push_back(std::move(variables)); }

  absl::StatusOr<Text> Run(const Node& body) && {
    Text text = Capture(body);
    RAGTIME_RETURN_IF_ERROR(status_);
    return text;
  }

 private:
  enum class Jump { kNone, kBreak, kContinue };

  Value Fail(const Node& node, const absl::Status& failure) {
    status_.Update(Within(fmt::format("line {}", node.line), failure));
    return {};
  }

  // Counts work, and returns whether to go on.
  bool Spend(const Node& node, int64_t work) {
    work_ += work;
    if (work_ > kMostWork) Fail(node, Invalid("the template takes too long"));
    if (depth_ > kMostCallDepth) Fail(node, Invalid("its macros are nested too deeply"));
    return status_.ok();
  }

  Text Capture(const Node& body) {
    Text outer = std::exchange(output_, {});
    Evaluate(body);
    return std::exchange(output_, std::move(outer));
  }

  // A statement gives an undefined value.
  Value Evaluate(const Node& node) {
    if (!Spend(node, kWorkOfNode)) return {};
    ++depth_;
    Value value = node.kind < Node::kBody ? Compute(node) : (Execute(node), Value());
    --depth_;
    if (value.weight() > kMostWeight || value.depth() > kMostValueDepth)
      return Fail(node, Invalid("a value is too large"));
    return value;
  }

  Value Compute(const Node& node) {
    switch (node.kind) {
      case Node::kLiteral:
        return node.literal;
      case Node::kVariable:
        return Find(node.name);
      case Node::kList:
      case Node::kDict: {
        Value::List items;
        for (const Node& part : node.parts) items.push_back(Evaluate(part));
        return {node.kind == Node::kList ? Value::kList : Value::kDict, std::move(items)};
      }
      case Node::kAttribute:
        return Apply(node, Index,
                     {{.value = Evaluate(node.parts[0])}, {.value = Value(Text(node.name))}});
      case Node::kIndex:
        return Apply(node, Index, ArgumentsOf(node));
      case Node::kSlice:
        return Apply(node, Slice, ArgumentsOf(node));
      case Node::kUnary:
        return Value(!Evaluate(node.parts[0]).IsTrue());
      case Node::kChoice:
        return Evaluate(node.parts[Evaluate(node.parts[0]).IsTrue() ? 1 : 2]);
      default:
        break;
    }
    if (node.kind == Node::kBinary && (node.name == "and" || node.name == "or")) {
      const Value left = Evaluate(node.parts[0]);
      return left.IsTrue() == (node.name == "or") ? left : Evaluate(node.parts[1]);
    }
    const Node* macro = node.kind == Node::kCall ? Find(node.name).macro() : nullptr;
    if (macro != nullptr) return CallMacro(node, *macro);
    const Builtin builtin = FindBuiltin(node.kind, node.name);
    if (builtin == nullptr)
      return Fail(node, Unsupported("{} is neither supported nor defined", node.name));
    return Apply(node, builtin, ArgumentsOf(node));
  }

  // A template may ask whether one of the functions is defined.
  Value Find(const std::string& name) const {
    for (size_t i = scopes_.size(); i-- > 0;) {
      const auto found = scopes_[i].find(name);
      if (found != scopes_[i].end() && (i >= first_own_scope_ || i == 0)) return found->second;
    }
    return FindBuiltin(Node::kCall, name) != nullptr ? Value(static_cast<const Node*>(nullptr))
                                                     : Value();
  }

  std::vector<Call::Argument> ArgumentsOf(const Node& node) {
    std::vector<Call::Argument> arguments;
    for (const Node& part : node.parts) arguments.push_back({part.keyword, Evaluate(part)});
    return arguments;
  }

  Value Apply(const Node& node, Builtin builtin, std::vector<Call::Argument> arguments) {
    // Looking into a list or a dict copies none of it.
    const bool only_looks = builtin == Index || node.name == "length";
    for (const Call::Argument& argument : arguments) {
      const bool is_text = argument.value.kind() == Value::kText;
      Spend(node, only_looks && !is_text ? 0 : argument.value.weight() / (is_text ? 1 : 16));
    }
    if (!status_.ok()) return {};
    Call call(std::move(arguments));
    Value result = builtin(call);
    if (const absl::Status status = call.Finish(); !status.ok())
      return Fail(node, Within(node.name, status));
    if (!only_looks)
      Spend(node, result.kind() == Value::kList ? kWorkOfNode * std::ssize(result.items())
                                                : result.weight());
    return result;
  }

  Value CallMacro(const Node& node, const Node& macro) {
    Call call(ArgumentsOf(node));
    const size_t outer = std::exchange(first_own_scope_, scopes_.size());
    Variables& own = scopes_.emplace_back();
    for (size_t i = 0; i + 1 < macro.parts.size(); ++i) {
      const Value given = call.Get(i, macro.parts[i].keyword);
      own[macro.parts[i].keyword] =
          given.kind() == Value::kUndefined ? Evaluate(macro.parts[i]) : given;
    }
    if (!call.Finish().ok()) Fail(node, Within(node.name, call.Finish()));
    Value text(Capture(macro.parts.back()));
    scopes_.pop_back();
    first_own_scope_ = outer;
    return text;
  }

  void Execute(const Node& node) {
    switch (node.kind) {
      case Node::kBody:
        for (size_t i = 0; i < node.parts.size() && jump_ == Jump::kNone; ++i)
          Evaluate(node.parts[i]);
        break;
      case Node::kPrint: {
        const Text text = Evaluate(node.parts[0]).ToText();
        if (Spend(node, std::ssize(text))) output_ += text;
        if (output_.size() > kMostWeight) Fail(node, Invalid("the text is too long"));
        break;
      }
      case Node::kIf:
        Evaluate(node.parts[Evaluate(node.parts[0]).IsTrue() ? 1 : 2]);
        break;
      case Node::kFor:
        Loop(node);
        break;
      case Node::kSet:
        Assign(node.parts[0], node.parts[1].kind == Node::kBody ? Value(Capture(node.parts[1]))
                                                                : Evaluate(node.parts[1]));
        break;
      case Node::kMacro:
        scopes_.back()[node.name] = Value(&node);
        break;
      default:
        jump_ = node.kind == Node::kBreak ? Jump::kBreak : Jump::kContinue;
    }
  }

  void Assign(const Node& target, const Value& value) {
    if (target.kind == Node::kVariable) {
      scopes_.back()[target.name] = value;
    } else if (target.kind == Node::kAttribute) {
      const Value owner = Evaluate(target.parts[0]);
      if (owner.kind() == Value::kNamespace && value.kind() != Value::kNamespace)
        return owner.SetInNamespace(Value(Text(target.name)), value);
      Fail(target, Invalid("{} cannot be set to {} in {}", target.name, value.TypeName(),
                           owner.TypeName()));
    } else if (value.kind() == Value::kList && value.items().size() == target.parts.size()) {
      for (size_t i = 0; i < target.parts.size(); ++i) Assign(target.parts[i], value.items()[i]);
    } else {
      Fail(target, Invalid("{} cannot be taken apart into {} values", value.TypeName(),
                           target.parts.size()));
    }
  }

  static Value LoopVariable(const Value::List& elements, int64_t index) {
    const int64_t size = std::ssize(elements);
    const std::pair<const char*, Value> members[] = {
        {"index", Value(index + 1)},
        {"index0", Value(index)},
        {"revindex", Value(size - index)},
        {"revindex0", Value(size - index - 1)},
        {"first", Value(index == 0)},
        {"last", Value(index + 1 == size)},
        {"length", Value(size)},
        {"previtem", index > 0 ? elements[index - 1] : Value()},
        {"nextitem", index + 1 < size ? elements[index + 1] : Value()}};
    Value::List items;
    for (const auto& [name, value] : members) items.insert(items.end(), {Value(name), value});
    return {Value::kDict, std::move(items)};
  }

  // Each iteration has a scope of its own.
  void Loop(const Node& node) {
    enum Part { kTarget, kElements, kCondition, kEach, kIfNone };
    const Value subject = Evaluate(node.parts[kElements]);
    std::optional<Value::List> all = subject.Elements();
    if (!all) Fail(node, Invalid("{} cannot be looped over", subject.TypeName()));
    Value::List elements;
    scopes_.emplace_back();
    for (const Value& element : std::move(all).value_or(Value::List())) {
      Assign(node.parts[kTarget], element);
      if (Evaluate(node.parts[kCondition]).IsTrue()) elements.push_back(element);
    }
    for (int64_t i = 0; i < std::ssize(elements) && Spend(node, 16 * kWorkOfNode); ++i) {
      scopes_.back() = {{"loop", LoopVariable(elements, i)}};
      Assign(node.parts[kTarget], elements[i]);
      Evaluate(node.parts[kEach]);
      if (std::exchange(jump_, Jump::kNone) == Jump::kBreak) break;
    }
    scopes_.back().clear();
    if (elements.empty()) Evaluate(node.parts[kIfNone]);
    scopes_.pop_back();
  }

  std::deque<Variables> scopes_;
  size_t first_own_scope_ = 0;  // A macro sees no earlier scope but the outermost.
  Text output_;
  Jump jump_ = Jump::kNone;
  int depth_ = 0;
  int64_t work_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Text> Render(const Node& body, Variables variables) {
  return Renderer(std::move(variables)).Run(body);
}

}  // namespace ragtime::text::jinja

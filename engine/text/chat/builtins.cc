#include "engine/text/chat/builtins.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "engine/text/chat/strings.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text::jinja {
namespace {

using List = Value::List;

Value Mismatch(Call& call, const Value& a, const Value& b) {
  return call.Fail(Invalid("it cannot take {} and {}", a.TypeName(), b.TypeName()));
}

// Python's integers do not overflow, so a result that would is refused.
Value Arithmetic(Call& call, char operation) {
  const Value a = call.Get(0), b = call.Get(1);
  if (!a.is_number() || !b.is_number()) return Mismatch(call, a, b);
  const double x = a.number(), y = b.number();
  if (operation != '+' && operation != '-' && operation != '*' && y == 0)
    return call.Fail(Invalid("it divides by zero"));
  if (operation == '/') return Value(x / y);
  const double quotient = std::floor(x / y);
  const double result = operation == '+'   ? x + y
                        : operation == '-' ? x - y
                        : operation == '*' ? x * y
                        : operation == '%' ? x - y * quotient
                                           : quotient;
  if (!a.is_integer() || !b.is_integer()) return Value(result);
  if (std::max({std::abs(x), std::abs(y), std::abs(result)}) >= 0x1p53)
    return call.Fail(Invalid("a number is too large"));
  return Value(static_cast<int64_t>(result));
}

Value Plus(Call& call) {
  const Value a = call.Get(0), b = call.Get(1);
  if (a.kind() == Value::kText && b.kind() == Value::kText) return Value(a.ToText() += b.text());
  if (a.kind() != Value::kList || b.kind() != Value::kList) return Arithmetic(call, '+');
  List both = a.items();
  both.insert(both.end(), b.items().begin(), b.items().end());
  return Value(std::move(both));
}

Value Times(Call& call) {
  const Value a = call.Get(0), b = call.Get(1);
  if (a.kind() != Value::kText || !b.is_integer()) return Arithmetic(call, '*');
  if (b.integer() > kMostWeight / a.weight()) return call.Fail(Invalid("the text is too long"));
  return JoinTexts(call, List(std::max<int64_t>(b.integer(), 0), a), Text());
}

// Returns whether the argument at `first` is less than the other one.
bool IsLess(Call& call, size_t first) {
  const Value a = call.Get(first), b = call.Get(1 - first);
  if (a.kind() == Value::kText && b.kind() == Value::kText)
    return a.text().bytes() < b.text().bytes();
  return a.is_number() && b.is_number() ? a.number() < b.number() : Mismatch(call, a, b).IsTrue();
}

Value IsIn(Call& call) {
  const Value part = call.Get(0), whole = call.Get(1);
  if (whole.kind() != Value::kText) {
    const List elements = call.ElementsAt(1);
    return Value(std::find(elements.begin(), elements.end(), part) != elements.end());
  }
  if (part.kind() != Value::kText) return Mismatch(call, part, whole);
  return Value(whole.text().bytes().find(part.text().bytes()) != std::string::npos);
}

Value IsEqual(Call& call) { return Value(call.Get(0) == call.Get(1)); }
Value IsUnequal(Call& call) { return Value(!(call.Get(0) == call.Get(1))); }

template <Value::Kind... kKinds>
Value IsKind(Call& call) {
  const Value::Kind kind = call.Get(0).kind();
  return Value(((kind == kKinds) || ...));
}

Value Length(Call& call) {
  const Value value = call.Get(0);
  if (value.kind() == Value::kText) return Value(int64_t{CountCharacters(value.text().bytes())});
  return Value(value.kind() == Value::kList ? std::ssize(value.items())
                                            : std::ssize(call.ElementsAt(0)));
}

Value Default(Call& call) {
  const Value value = call.Get(0), given = call.Get(1, "default_value");
  const bool is_missing =
      call.Get(2, "boolean").IsTrue() ? !value.IsTrue() : value.kind() == Value::kUndefined;
  return !is_missing ? value : given.kind() == Value::kUndefined ? Value("") : given;
}

Value ToInteger(Call& call) {
  const Value value = call.Get(0);
  const int64_t fallback = call.IntegerOr(0, 1, "default");
  double number = value.number();
  const bool is_known = value.is_number() || absl::SimpleAtod(value.ToText().bytes(), &number);
  return Value(is_known && std::abs(number) < 0x1p53 ? static_cast<int64_t>(number) : fallback);
}

Value ToJson(Call& call) {
  if (call.Get(1, "ensure_ascii").IsTrue())
    return call.Fail(Unsupported("ensure_ascii is not supported"));
  const int64_t indent = call.IntegerOr(-1, 2, "indent");
  return Value(
      call.Get(0).ToJson(indent < 0 ? std::nullopt : std::optional(std::min<int64_t>(indent, 16))));
}

// Returns a dict's keys, its values, or a pair of both for each member.
Value Members(Call& call, bool has_keys, bool has_values) {
  const Value dict = call.Get(0);
  if (dict.kind() == Value::kUndefined) return Value(List());
  if (dict.kind() != Value::kDict) return call.Fail(Invalid("{} has no members", dict.TypeName()));
  List members;
  for (size_t i = 0; i < dict.items().size(); i += 2) {
    const Value &key = dict.items()[i], &value = dict.items()[i + 1];
    members.push_back(!has_values ? key : !has_keys ? value : Value(List{key, value}));
  }
  return Value(std::move(members));
}

Value Items(Call& call) { return Members(call, true, true); }

Value GetMember(Call& call) {
  if (call.Get(0).kind() != Value::kDict)
    return call.Fail(Invalid("{} has no members", call.Get(0).TypeName()));
  Value member = call.Get(0).Member(call.Get(1));
  const Value fallback = call.Get(2);
  if (member.kind() != Value::kUndefined) return member;
  return fallback.kind() == Value::kUndefined ? Value::None() : fallback;
}

// Applies the filter or the test that the first of `rest` names, with the others as its arguments.
Value ApplyNamed(Call& call, Node::Kind kind, std::vector<Call::Argument> rest,
                 const Value& subject) {
  const std::string name = rest[0].value.ToText().bytes();
  const Builtin builtin = name == "map" ? nullptr : FindBuiltin(kind, name);
  if (builtin == nullptr) return call.Fail(Unsupported("{} is not supported", Quoted(name)));
  rest[0] = {.value = subject};
  Call inner(std::move(rest));
  const Value result = builtin(inner);
  return inner.Finish().ok() ? result : call.Fail(inner.Finish());
}

Value Select(Call& call, bool by_attribute, bool keeps) {
  const Value key = by_attribute ? call.Get(1) : Value();
  const std::vector<Call::Argument> test = call.Rest(by_attribute ? 2 : 1);
  List kept;
  for (const Value& element : call.Get(0).IsTrue() ? call.ElementsAt(0) : List()) {
    const Value subject = by_attribute ? element.Member(key) : element;
    if ((test.empty() ? subject : ApplyNamed(call, Node::kTest, test, subject)).IsTrue() == keeps)
      kept.push_back(element);
  }
  return Value(std::move(kept));
}

Value Map(Call& call) {
  const Value key = call.Get(SIZE_MAX, "attribute");
  const std::vector<Call::Argument> filter =
      key.IsTrue() ? std::vector<Call::Argument>() : call.Rest(1);
  List mapped;
  int64_t weight = 0;
  for (const Value& element : call.ElementsAt(0)) {
    weight += mapped
                  .emplace_back(filter.empty() ? element.Member(key)
                                               : ApplyNamed(call, Node::kFilter, filter, element))
                  .weight();
    if (weight > kMostWeight) return call.Fail(Invalid("the list is too large"));
  }
  return Value(std::move(mapped));
}

Value EndOf(Call& call, Ends end) {
  const List elements = call.ElementsAt(0);
  return elements.empty() ? Value() : end == Ends::kLeft ? elements.front() : elements.back();
}

Value Reverse(Call& call) {
  List elements = call.ElementsAt(0);
  std::ranges::reverse(elements);
  return call.Get(0).kind() == Value::kText ? JoinTexts(call, elements, Text())
                                            : Value(std::move(elements));
}

Value Range(Call& call) {
  constexpr int64_t kMostElements = 100'000;  // As in Jinja's sandbox.
  const bool has_start = call.Get(1).kind() != Value::kUndefined;
  const int64_t start = has_start ? call.IntegerOr(0, 0) : 0,
                stop = call.IntegerOr(0, has_start ? 1 : 0);
  const int64_t step = call.IntegerOr(1, 2);
  List numbers;
  for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step) {
    if (numbers.size() == kMostElements) return call.Fail(Invalid("the range is too long"));
    numbers.emplace_back(i);
  }
  return Value(std::move(numbers));
}

template <Value::Kind kKind>
Value FromKeywords(Call& call) {
  List members;
  for (const Call::Argument& argument : call.Rest(0)) {
    if (argument.keyword.empty()) return call.Fail(Unsupported("its arguments must have names"));
    members.insert(members.end(), {Value(Text(argument.keyword)), argument.value});
  }
  return {kKind, std::move(members)};
}

Value FormatNow(Call& call) {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  std::string text(256, '\0');
  text.resize(std::strftime(text.data(), text.size(), call.TextAt(0).bytes().c_str(),
                            localtime_r(&now, &local)));
  return Value(Text(RepairUtf8(text)));
}

Value RaiseException(Call& call) {
  return call.Fail(Invalid("{}", Quoted(call.TextAt(0).bytes(), 300)));
}

struct Entry {
  const char* names;  // They are separated by spaces. Each starts with a letter for its kind.
  Builtin builtin;
};

// The kinds are b for a binary operator, c for a call, m for a method, f for a filter, and t for a
// test.
constexpr Entry kBuiltins[] = {
    {"b:+", Plus},
    {"b:-", [](Call& call) { return Arithmetic(call, '-'); }},
    {"b:*", Times},
    {"b:/", [](Call& call) { return Arithmetic(call, '/'); }},
    {"b://", [](Call& call) { return Arithmetic(call, 'q'); }},
    {"b:%", [](Call& call) { return Arithmetic(call, '%'); }},
    {"b:~", [](Call& call) { return Value(call.Get(0).ToText() += call.Get(1).ToText()); }},
    {"b:== t:== t:eq t:equalto", IsEqual},
    {"b:!= t:!= t:ne", IsUnequal},
    {"b:< t:lt", [](Call& call) { return Value(IsLess(call, 0)); }},
    {"b:> t:gt", [](Call& call) { return Value(IsLess(call, 1)); }},
    {"b:<= t:le", [](Call& call) { return Value(!IsLess(call, 1)); }},
    {"b:>= t:ge", [](Call& call) { return Value(!IsLess(call, 0)); }},
    {"b:in t:in", IsIn},

    {"c:dict", FromKeywords<Value::kDict>},
    {"c:namespace", FromKeywords<Value::kNamespace>},
    {"c:raise_exception", RaiseException},
    {"c:range", Range},
    {"c:strftime_now", FormatNow},

    {"f:capitalize m:capitalize", [](Call& call) { return ChangeCase(call, Case::kCapitalized); }},
    {"f:count f:length", Length},
    {"f:d f:default", Default},
    {"f:first", [](Call& call) { return EndOf(call, Ends::kLeft); }},
    {"f:indent", Indent},
    {"f:int", ToInteger},
    {"f:items m:items", Items},
    {"f:join",
     [](Call& call) { return JoinTexts(call, call.ElementsAt(0), call.Get(1, "d").ToText()); }},
    {"f:last", [](Call& call) { return EndOf(call, Ends::kRight); }},
    {"f:list", [](Call& call) { return Value(call.ElementsAt(0)); }},
    {"f:lower m:lower", [](Call& call) { return ChangeCase(call, Case::kLower); }},
    {"f:map", Map},
    {"f:reject", [](Call& call) { return Select(call, false, false); }},
    {"f:rejectattr", [](Call& call) { return Select(call, true, false); }},
    {"f:replace m:replace", ReplaceText},
    {"f:reverse", Reverse},
    {"f:safe f:string", [](Call& call) { return Value(call.Get(0).ToText()); }},
    {"f:select", [](Call& call) { return Select(call, false, true); }},
    {"f:selectattr", [](Call& call) { return Select(call, true, true); }},
    {"f:title m:title", [](Call& call) { return ChangeCase(call, Case::kTitle); }},
    {"f:tojson", ToJson},
    {"f:trim m:strip", [](Call& call) { return Strip(call, Ends::kBoth); }},
    {"f:upper m:upper", [](Call& call) { return ChangeCase(call, Case::kUpper); }},

    {"m:endswith", [](Call& call) { return HasAffix(call, Ends::kRight); }},
    {"m:get", GetMember},
    {"m:join", [](Call& call) { return JoinTexts(call, call.ElementsAt(1), call.TextAt(0)); }},
    {"m:keys", [](Call& call) { return Members(call, true, false); }},
    {"m:lstrip", [](Call& call) { return Strip(call, Ends::kLeft); }},
    {"m:rstrip", [](Call& call) { return Strip(call, Ends::kRight); }},
    {"m:split", SplitText},
    {"m:startswith", [](Call& call) { return HasAffix(call, Ends::kLeft); }},
    {"m:values", [](Call& call) { return Members(call, false, true); }},

    {"t:boolean", IsKind<Value::kBool>},
    {"t:callable", IsKind<Value::kMacro>},
    {"t:defined", [](Call& call) { return Value(call.Get(0).kind() != Value::kUndefined); }},
    {"t:even", [](Call& call) { return Value(call.IntegerOr(0, 0) % 2 == 0); }},
    {"t:false",
     [](Call& call) { return Value(call.Get(0).kind() == Value::kBool && !call.Get(0).IsTrue()); }},
    {"t:float", IsKind<Value::kFloat>},
    {"t:integer", IsKind<Value::kInteger>},
    {"t:iterable t:sequence", IsKind<Value::kUndefined, Value::kText, Value::kList, Value::kDict>},
    {"t:mapping", IsKind<Value::kDict>},
    {"t:none", IsKind<Value::kNone>},
    {"t:number", IsKind<Value::kBool, Value::kInteger, Value::kFloat>},
    {"t:odd", [](Call& call) { return Value(call.IntegerOr(0, 0) % 2 != 0); }},
    {"t:string", IsKind<Value::kText>},
    {"t:true",
     [](Call& call) { return Value(call.Get(0).kind() == Value::kBool && call.Get(0).IsTrue()); }},
    {"t:undefined", IsKind<Value::kUndefined>},
};

}  // namespace

Value Call::Get(size_t place, std::string_view keyword) {
  for (size_t i = 0; i < arguments_.size(); ++i) {
    Argument& argument = arguments_[i];
    if (argument.keyword.empty() ? i != place : argument.keyword != keyword) continue;
    argument.is_read = true;
    return argument.value;
  }
  return {};
}

Text Call::TextAt(size_t place, std::string_view keyword) { return Get(place, keyword).ToText(); }

int64_t Call::IntegerOr(int64_t fallback, size_t place, std::string_view keyword) {
  constexpr int64_t kMost = int64_t{1} << 53;
  const Value value = Get(place, keyword);
  if (value.is_integer()) return std::clamp(value.integer(), -kMost, kMost);
  if (value.kind() > Value::kNone)
    Fail(Invalid("it needs an integer, but got {}", value.TypeName()));
  return fallback;
}

Value::List Call::ElementsAt(size_t place) {
  const Value value = Get(place);
  std::optional<List> elements = value.Elements();
  if (!elements) Fail(Invalid("{} has no elements", value.TypeName()));
  return std::move(elements).value_or(List());
}

std::vector<Call::Argument> Call::Rest(size_t place) {
  std::vector<Argument> rest;
  for (size_t i = place; i < arguments_.size(); ++i) {
    rest.push_back(arguments_[i]);
    arguments_[i].is_read = true;
  }
  return rest;
}

Value Call::Fail(const absl::Status& failure) {
  status_.Update(failure);
  return {};
}

absl::Status Call::Finish() const {
  const auto unread = std::ranges::find(arguments_, false, &Argument::is_read);
  if (!status_.ok() || unread == arguments_.end()) return status_;
  return Unsupported(
      "its argument {} is not supported",
      unread->keyword.empty() ? std::to_string(unread - arguments_.begin()) : unread->keyword);
}

Builtin FindBuiltin(Node::Kind kind, std::string_view name) {
  static const auto& by_name = *[] {
    auto* table = new std::map<std::string, Builtin, std::less<>>;
    for (const auto& [names, builtin] : kBuiltins) {
      for (const absl::string_view each : absl::StrSplit(names, ' ')) table->emplace(each, builtin);
    }
    return table;
  }();
  const char letter = kind == Node::kBinary ? 'b' : "cmft"[kind - Node::kCall];
  const auto found = by_name.find(std::string{letter, ':'}.append(name));
  return found != by_name.end() ? found->second : nullptr;
}

Value Index(Call& call) {
  const Value owner = call.Get(0), key = call.Get(1);
  if (owner.kind() == Value::kUndefined)
    return call.Fail(Invalid("an undefined value has no {}", Quoted(key.ToText().bytes())));
  if (!key.is_integer() || (owner.kind() != Value::kList && owner.kind() != Value::kText))
    return owner.Member(key);
  const List characters = owner.kind() == Value::kText ? call.ElementsAt(0) : List();
  const List& elements = owner.kind() == Value::kText ? characters : owner.items();
  const int64_t place = key.integer() + (key.integer() < 0 ? std::ssize(elements) : 0);
  return place >= 0 && place < std::ssize(elements) ? elements[place] : Value();
}

Value Slice(Call& call) {
  const List elements = call.ElementsAt(0);
  const int64_t size = std::ssize(elements), step = call.IntegerOr(1, 3);
  if (step == 0) return call.Fail(Invalid("its step is zero"));
  const int64_t lowest = step < 0 ? -1 : 0, highest = size + lowest;
  const auto bound = [&](size_t place, int64_t fallback) {
    if (call.Get(place).kind() == Value::kNone) return fallback;
    const int64_t given = call.IntegerOr(0, place);
    return std::clamp(given < 0 ? given + size : given, lowest, highest);
  };
  List kept;
  const int64_t stop = bound(2, step < 0 ? lowest : highest);
  for (int64_t i = bound(1, step < 0 ? highest : lowest); step < 0 ? i > stop : i < stop; i += step)
    kept.push_back(elements[i]);
  return call.Get(0).kind() == Value::kText ? JoinTexts(call, kept, Text())
                                            : Value(std::move(kept));
}

}  // namespace ragtime::text::jinja

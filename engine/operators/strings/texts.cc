// The operators that map one string, or two, to one value.

#include <re2/re2.h>
#include <unicode/uchar.h>

#include <charconv>
#include <set>

#include "absl/strings/numbers.h"
#include "base/utf8.h"
#include "engine/operators/elementwise/elementwise.h"
#include "engine/operators/strings/patterns.h"
#include "engine/tensor/strings.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::ops {
namespace {

// An operator that makes strings allocates its own output, so each item needs a call.
class MakesStrings : public Elementwise {
 public:
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kString; }
  std::optional<int> RowRank(ValueInfos /*in*/) const override { return std::nullopt; }
};

class StringConcat : public MakesStrings {
  absl::Status Compute(OpContext& context) const override {
    Tensor& firsts = context.output();
    RAGTIME_ASSIGN_OR_RETURN(Tensor seconds, context.Allocate(DType::kString, firsts.shape()));
    CopyBroadcast(context.input(0), firsts);
    CopyBroadcast(context.input(1), seconds);
    std::string joined;
    RAGTIME_ASSIGN_OR_RETURN(
        context.output(),
        context.AllocateStrings(firsts.shape(), [&](int64_t i) -> std::string_view {
          return joined.assign(StringAt(firsts, i)).append(StringAt(seconds, i));
        }));
    return absl::OkStatus();
  }
};

class EqualStrings : public Elementwise {
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kBool; }

  absl::Status Compute(OpContext& context) const override {
    const Tensor &a = context.input(0), &b = context.input(1);
    bool* const equal = context.output().mutable_data<bool>();
    ForEachRun(context, {&a, &b}, [&](const Walk::Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        equal[run.position + i] = StringAt(a, run.offsets[0] + i * run.steps[0]) ==
                                  StringAt(b, run.offsets[1] + i * run.steps[1]);
      }
    });
    return absl::OkStatus();
  }
};

class RegexFullMatch : public Elementwise {
 public:
  explicit RegexFullMatch(NodeReader& node)
      : pattern_(CompilePattern(node, node.Require<std::string>("pattern"))) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kBool; }

  absl::Status Compute(OpContext& context) const override {
    Pacer pacer(context.parallel());
    for (int64_t i = 0, count = context.output().size(); i < count; ++i) {
      const std::string_view text = StringAt(context.input(0), i);
      if (!pacer.Continue(kCostOfMatch + std::ssize(text))) break;
      context.output().mutable_data<bool>()[i] =
          RE2::FullMatch({text.data(), text.size()}, *pattern_);
    }
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<const RE2> pattern_;
};

// Case is changed for each character by itself, as in ONNX Runtime, and alike in every locale.
class StringNormalizer : public MakesStrings {
 public:
  explicit StringNormalizer(NodeReader& node)
      : change_(node.Choice<Case>("case_change_action", {"NONE", "LOWER", "UPPER"})),
        compared_in_(node.Flag("is_case_sensitive") ? kAsItIs : kLower) {
    node.Ignore("locale");
    for (const std::string& word :
         node.Find<std::vector<std::string>>("stopwords").value_or(std::vector<std::string>())) {
      if (!IsUtf8(word)) node.Fail(Invalid("a stop word is not UTF-8"));
      if (node.status().ok()) stop_words_.insert(InCase(compared_in_, word));
    }
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    if (stop_words_.empty()) return absl::OkStatus();
    if (in[0].rank() != 1 && !MayEqual(in[0].shape, {1, Dim::Unknown()}))
      return Invalid("it takes a list of strings, but got the shape {}", ToString(in[0].shape));
    // One string stays one, since an empty string is left if all are dropped.
    if (in[0].shape.back() != 1) out[0].shape.back() = Dim::Unknown(Dim::kData);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    RAGTIME_RETURN_IF_ERROR(CheckUtf8(x));
    RAGTIME_ASSIGN_OR_RETURN(Tensor places, context.Allocate(DType::kInt64, {x.size()}));
    int64_t* const kept = places.mutable_data<int64_t>();
    int64_t count = 0;
    for (int64_t i = 0; i < places.size(); ++i) {
      if (stop_words_.empty() || !stop_words_.contains(InCase(compared_in_, StringAt(x, i))))
        kept[count++] = i;
    }
    Shape shape = x.shape();
    if (!stop_words_.empty()) shape.back() = std::max<int64_t>(count, 1);
    std::string changed;
    Pacer pacer(context.parallel());
    RAGTIME_ASSIGN_OR_RETURN(context.output(),
                             context.AllocateStrings(shape, [&](int64_t i) -> std::string_view {
                               if (i == count || !pacer.Continue(8 * std::ssize(changed)))
                                 return "";
                               return changed = InCase(change_, StringAt(x, kept[i]));
                             }));
    return absl::OkStatus();
  }

 private:
  enum Case { kAsItIs, kLower, kUpper };

  static std::string InCase(Case wanted, std::string_view given) {
    if (wanted == kAsItIs) return std::string(given);
    std::string result;
    result.reserve(given.size());
    text::ForEachCharacter(given, text::Whole(given), [&](const text::Character& character) {
      const auto code = static_cast<UChar32>(character.code);
      const UChar32 changed = wanted == kLower ? u_tolower(code) : u_toupper(code);
      if (changed < 0x80) {
        result += static_cast<char>(changed);
      } else {
        result += text::Utf8Of(changed);
      }
    });
    return result;
  }

  const Case change_;
  const Case compared_in_;
  std::set<std::string> stop_words_;
};

// A float gets the fewest digits that tell it from its neighbours.
class FormatNumbers : public MakesStrings {
  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    std::string text;
    const auto format = [&](int64_t i) -> std::string_view {
      const double value = x.DoubleAt(i);
      if (!std::isfinite(value)) return std::isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF";
      return text = Dispatch<kWideNumbers | kUnsigned>(
                 x.dtype(), [&]<typename T>(T) { return fmt::format("{}", x.data<T>()[i]); });
    };
    RAGTIME_ASSIGN_OR_RETURN(context.output(), context.AllocateStrings(x.shape(), format));
    return absl::OkStatus();
  }
};

// It makes FP64, INT64 or UINT64. An integer is read exactly, and a float is cut to one.
class ParseNumbers : public Elementwise {
 public:
  explicit ParseNumbers(NodeReader& node) : to_(static_cast<DType>(node.Require<int64_t>("to"))) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  absl::Status Compute(OpContext& context) const override {
    return Dispatch<TypeSet{DType::kFloat64, DType::kInt64, DType::kUint64}>(
        to_, [&]<typename T>(T) {
          for (int64_t i = 0, count = context.output().size(); i < count; ++i) {
            const std::string_view text = StringAt(context.input(0), i);
            T& value = context.output().mutable_data<T>()[i];
            if constexpr (std::is_integral_v<T>) {
              if (absl::SimpleAtoi({text.data(), text.size()}, &value)) continue;
            }
            double number = 0;
            if (!absl::SimpleAtod({text.data(), text.size()}, &number))
              return Invalid("{} is not a number", Quoted(text));
            value = Convert<T>(number);
          }
          return absl::OkStatus();
        });
  }

 private:
  const DType to_;
};

}  // namespace

std::unique_ptr<Operator> MakeStringConcat(NodeReader& node) { return Make<StringConcat>(node); }
std::unique_ptr<Operator> MakeEqualStrings(NodeReader& node) { return Make<EqualStrings>(node); }
std::unique_ptr<Operator> MakeRegexFullMatch(NodeReader& node) {
  return Make<RegexFullMatch>(node);
}
std::unique_ptr<Operator> MakeStringNormalizer(NodeReader& node) {
  return Make<StringNormalizer>(node);
}
std::unique_ptr<Operator> MakeFormatNumbers(NodeReader& node) { return Make<FormatNumbers>(node); }
std::unique_ptr<Operator> MakeParseNumbers(NodeReader& node) { return Make<ParseNumbers>(node); }

}  // namespace ragtime::ops

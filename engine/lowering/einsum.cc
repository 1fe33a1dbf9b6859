// Einsum, as products of two operands at a time.

#include <algorithm>
#include <cctype>

#include "absl/strings/str_split.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// Labels are letters. The axes that "..." stands for count down to 0, which is the last of them.
struct Term {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t AxisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }

  ValueId value;
  std::string labels;
};

constexpr char kNoRows = '(', kNoColumns = ')', kNoDepth = '*';

std::optional<std::string> Spelled(std::string text, int unnamed) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; }))
    return std::nullopt;
  for (int i = 0; dots != std::string::npos && i < unnamed; ++i)
    text.insert(dots, 1, static_cast<char>(i));
  return text;
}

Term SumAxis(Expansion& e, Term term, int64_t axis) {
  term.value = e("ReduceSum", {term.value, e.List({axis})}, {{"keepdims", int64_t{0}}});
  term.labels.erase(axis, 1);
  return term;
}

// Takes the diagonal where a label repeats, and sums over those that are not `needed`.
Term Simplify(Expansion& e, Term term, const Term& needed) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
    const int64_t first = term.AxisOf(term.labels[axis]);
    if (first < axis) {
      const auto places = [&](int64_t of) {
        return e.Iota(e.Size(term.value, of), static_cast<int>(std::ssize(term.labels) - 1 - of));
      };
      term.value = e(
          "Where", {e("Equal", {places(first), places(axis)}), term.value, e.Like(0, term.value)});
    }
    if (first < axis || !needed.Has(term.labels[axis])) term = SumAxis(e, term, axis);
  }
  return term;
}

// With an axis for each of `labels`, of size 1 where the term lacks it.
ValueId Arrange(Expansion& e, const Term& term, const std::string& labels) {
  Shape order, missing;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    term.Has(labels[i]) ? order.push_back(term.AxisOf(labels[i])) : missing.push_back(i);
  }
  return e.Unsqueeze(e.Transpose(term.value, order), missing);
}

// One label of each side goes into the matrices. MatMul broadcasts over the others.
Term Multiply(Expansion& e, const Term& a, const Term& b, const Term& needed) {
  std::string stacked, summed;
  char rows = kNoRows, columns = kNoColumns;
  for (const char label : a.labels) rows = b.Has(label) ? rows : label;
  for (const char label : b.labels) columns = a.Has(label) ? columns : label;
  for (const char label : a.labels + b.labels) {
    if (label != rows && label != columns && (stacked + summed).find(label) == std::string::npos)
      (needed.Has(label) ? stacked : summed) += label;
  }
  if (summed.empty()) summed = kNoDepth;
  const auto matrices = [&](const Term& term, char own) {
    const ValueId value = Arrange(e, term, stacked + own + summed);
    Shape flat(stacked.size() + 1, 0);
    flat.push_back(-1);
    return summed.size() == 1 ? value : e.Reshape(value, flat);
  };
  const ValueId left = matrices(a, rows);
  const ValueId right = Arrange(e, {matrices(b, columns), stacked + columns + kNoDepth},
                                stacked + kNoDepth + columns);
  Term product = {e("MatMul", {left, right}), stacked + rows + columns};
  for (const char spare : {kNoColumns, kNoRows}) {
    if (!product.Has(spare)) continue;
    product.value = e("Squeeze", {product.value, e.List({product.AxisOf(spare)})});
    product.labels.erase(product.AxisOf(spare), 1);
  }
  return product;
}

// The letters that come once, in order.
std::string ImpliedOutput(const std::string& inputs) {
  std::string output;
  for (const char c : inputs) {
    if (std::isalpha(static_cast<unsigned char>(c)) != 0 && std::ranges::count(inputs, c) == 1)
      output += c;
  }
  std::ranges::sort(output);
  return "..." + output;
}

void Einsum(Expansion& e) {
  auto equation = e.reader().Require<std::string>("equation");
  std::erase(equation, ' ');
  const absl::Status refusal = Invalid("equation {:?} does not fit its inputs", equation);
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> texts = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || texts.size() != e.node().inputs.size()) return e.Fail(refusal);

  std::vector<Term> terms;
  Term all = {};
  int most_unnamed = 0;
  for (const std::string& text : texts) {
    const ValueId value = e.input(terms.size());
    const int rank = e.RankOf(value),
              unnamed = rank - static_cast<int>(Spelled(text, 0).value_or("").size());
    const std::optional<std::string> labels = Spelled(text, unnamed);
    if (!labels || std::ssize(*labels) != rank) return e.Fail(refusal);
    terms.push_back({value, *labels});
    all.labels += *labels;
    most_unnamed = std::max(most_unnamed, unnamed);
  }
  const std::optional<std::string> output =
      Spelled(sides.size() > 1 ? sides[1] : ImpliedOutput(sides[0]), most_unnamed);
  if (!output || !std::ranges::all_of(*output, [&](char c) {
        return all.Has(c) && std::ranges::count(*output, c) == 1;
      })) {
    return e.Fail(refusal);
  }

  Term result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string later = *output;
    for (size_t i = next + 1; i < terms.size(); ++i) later += terms[i].labels;
    const Term left = Simplify(e, result, {kNoValue, later + terms[next].labels});
    result = Multiply(e, left, Simplify(e, terms[next], {kNoValue, later + left.labels}),
                      {kNoValue, later});
  }
  e.Output(Arrange(e, Simplify(e, result, {kNoValue, *output}), *output));
}

constexpr Lowering kTable[] = {{"Einsum", Einsum, 1, 64}};

}  // namespace

constexpr Lowerings kEinsumLowerings = kTable;

}  // namespace ragtime

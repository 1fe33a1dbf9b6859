// Expands Einsum into matrix multiplications, of two operands at a time.

#include <algorithm>
#include <cctype>

#include "absl/strings/str_split.h"
#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// An operand, with one label for each axis. A label is a letter of the equation, or a small number
// for an axis that "..." stands for. Those numbers count down to 0 at the last such axis.
struct Term {
  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t AxisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }

  ValueId value;
  std::string labels;
};

// These label the axes of size 1 that stand in for a matrix's missing rows, columns or inner axis.
constexpr char kNoRows = '(', kNoColumns = ')', kNoInnerAxis = '*';

// Returns the labels of one term of the equation, with "..." expanded to `unnamed` axes. Returns
// nullopt if the term has any other character than a letter.
std::optional<std::string> ParseLabels(std::string text, int unnamed) {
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
      const auto positions = [&](int64_t of) {
        return e.Iota(e.Size(term.value, of), static_cast<int>(std::ssize(term.labels) - 1 - of));
      };
      term.value = e("Where", {e("Equal", {positions(first), positions(axis)}), term.value,
                               e.Like(0, term.value)});
    }
    if (first < axis || !needed.Has(term.labels[axis])) term = SumAxis(e, term, axis);
  }
  return term;
}

// Puts the term's axes in the order of `labels`, with an axis of size 1 for each label that it
// lacks.
ValueId Arrange(Expansion& e, const Term& term, const std::string& labels) {
  Shape order, missing;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (term.Has(labels[i])) {
      order.push_back(term.AxisOf(labels[i]));
    } else {
      missing.push_back(i);
    }
  }
  return e.Unsqueeze(e.Transpose(term.value, order), missing);
}

// Multiplies two terms with one MatMul. A label that only `a` has gives the rows, and one that only
// `b` has gives the columns. The other `needed` labels are broadcast, and the rest are summed over.
Term Multiply(Expansion& e, const Term& a, const Term& b, const Term& needed) {
  std::string stacked, summed;
  char rows = kNoRows, columns = kNoColumns;
  for (const char label : a.labels) rows = b.Has(label) ? rows : label;
  for (const char label : b.labels) columns = a.Has(label) ? columns : label;
  for (const char label : a.labels + b.labels) {
    const bool is_placed =
        label == rows || label == columns || (stacked + summed).find(label) != std::string::npos;
    if (is_placed) continue;
    if (needed.Has(label)) {
      stacked += label;
    } else {
      summed += label;
    }
  }
  if (summed.empty()) summed = kNoInnerAxis;
  const auto matrices = [&](const Term& term, char own) {
    const ValueId value = Arrange(e, term, stacked + own + summed);
    Shape flat(stacked.size() + 1, 0);
    flat.push_back(-1);
    return summed.size() == 1 ? value : e.Reshape(value, flat);
  };
  const ValueId left = matrices(a, rows);
  const ValueId right = Arrange(e, {matrices(b, columns), stacked + columns + kNoInnerAxis},
                                stacked + kNoInnerAxis + columns);
  Term product = {e("MatMul", {left, right}), stacked + rows + columns};
  for (const char spare : {kNoColumns, kNoRows}) {
    if (!product.Has(spare)) continue;
    product.value = e("Squeeze", {product.value, e.List({product.AxisOf(spare)})});
    product.labels.erase(product.AxisOf(spare), 1);
  }
  return product;
}

// An equation without "->" outputs the letters that occur once, in alphabetical order.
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
  if (sides.size() > 2 || texts.size() != e.node().inputs.size()) {
    e.Fail(refusal);
    return;
  }

  std::vector<Term> terms;
  Term all = {};
  int most_unnamed = 0;
  for (const std::string& text : texts) {
    const ValueId value = e.input(terms.size());
    const int rank = e.RankOf(value),
              unnamed = rank - static_cast<int>(ParseLabels(text, 0).value_or("").size());
    const std::optional<std::string> labels = ParseLabels(text, unnamed);
    if (!labels || std::ssize(*labels) != rank) {
      e.Fail(refusal);
      return;
    }
    terms.push_back({value, *labels});
    all.labels += *labels;
    most_unnamed = std::max(most_unnamed, unnamed);
  }
  const std::optional<std::string> output =
      ParseLabels(sides.size() > 1 ? sides[1] : ImpliedOutput(sides[0]), most_unnamed);
  if (!output || !std::ranges::all_of(*output, [&](char c) {
        return all.Has(c) && std::ranges::count(*output, c) == 1;
      })) {
    e.Fail(refusal);
    return;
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

constexpr Lowering kEinsumTable[] = {{"Einsum", Einsum, 1, 64}};

}  // namespace

constexpr Lowerings kEinsumLowerings = kEinsumTable;

}  // namespace ragtime

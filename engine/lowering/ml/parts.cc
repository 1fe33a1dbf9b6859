#include "engine/lowering/ml/parts.h"

#include <numbers>
#include <numeric>

#include "engine/framework/ml.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// Returns the places of the distinct keys, in the order of their values, and without NaN.
template <typename Key>
std::vector<int64_t> OrderOfKeys(int64_t count, const Key& key) {
  std::vector<int64_t> order;
  for (int64_t i = count; i-- > 0;) {
    if (key(i) == key(i)) order.push_back(i);  // NOLINT(misc-redundant-expression)
  }
  std::ranges::stable_sort(order, {}, key);
  const auto is_same = [&](int64_t a, int64_t b) { return key(a) == key(b); };
  order.erase(std::unique(order.begin(), order.end(), is_same), order.end());
  return order;
}

// Winitzki's approximation, which is good to three digits. ONNX's reference and ONNX Runtime use
// it.
ValueId Probit(Expansion& e, ValueId p) {
  constexpr float kFit = 0.147F;
  const ValueId x = e("Sub", {e("Add", {p, p}), e.Like(1, p)});
  const ValueId log = e("Log", {e("Sub", {e.Like(1, p), e("Mul", {x, x})})});
  const ValueId v =
      e("Add", {e.Like(2 / (std::numbers::pi * kFit), p), e("Mul", {e.Like(0.5, p), log})});
  const ValueId root = e("Sqrt", {e("Sub", {e("Mul", {v, v}), e("Div", {log, e.Like(kFit, p)})})});
  const ValueId size = e("Sqrt", {e("Sub", {root, v})});
  return e("Mul", {e("Mul", {e("Sign", {x}), e.Like(std::numbers::sqrt2, p)}), size});
}

}  // namespace

Tensor ListAttribute(Expansion& e, std::initializer_list<std::string> names) {
  Tensor found;
  for (const std::string& name : names) {
    const Attribute* attribute = e.reader().Read(name);
    if (attribute == nullptr) continue;
    Tensor list;
    if (const auto* tensor = std::get_if<Tensor>(attribute)) {
      list = tensor->Reshaped({tensor->size()});
    } else if (const auto* integers = std::get_if<Shape>(attribute)) {
      list = e.Copy<int64_t>(*integers);
    } else if (const auto* floats = std::get_if<std::vector<float>>(attribute)) {
      list = e.Copy<float>(*floats);
    } else if (const auto* strings = std::get_if<std::vector<std::string>>(attribute)) {
      list = e.Strings({std::ssize(*strings)},
                       [&](int64_t i) -> std::string_view { return (*strings)[i]; });
    } else {
      e.reader().Fail(Invalid("attribute {:?} must be a list", name));
    }
    if (LengthOf(list) == 0) continue;
    if (found.present()) e.reader().Fail(Invalid("attribute {:?} repeats another list", name));
    found = std::move(list);
  }
  return found;
}

ValueId ListInShape(Expansion& e, const Tensor& list, std::string_view name, Shape shape) {
  const int64_t count = LengthOf(list);
  if (auto* open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (CheckShape(shape).ok()) *open = count / std::max<int64_t>(CountElements(shape), 1);
  }
  if (count > 0 && CheckShape(shape).ok() && CountElements(shape) == count)
    return e.Constant(list.Reshaped(std::move(shape)));
  e.Fail(Invalid("{} has {} values, which do not fit its other attributes", name, count));
  return kNoValue;
}

ValueId FeatureRows(Expansion& e, DType dtype) {
  const int rank = e.RankOf(e.input(0));
  if (rank != 1 && rank != 2) e.Fail(Invalid("it takes one row of features, or a matrix of them"));
  return e.Unsqueeze(e.Cast(e.input(0), dtype), rank == 1 ? Shape{0} : Shape());
}

ValueId PlacesIn(Expansion& e, ValueId x, const Tensor& keys) {
  const int64_t count = LengthOf(keys);
  const bool are_strings = keys.dtype() == DType::kString;
  if (count == 0 || are_strings != (e.info(x).dtype == DType::kString)) {
    e.Fail(Invalid("it has no keys for an input of {}", DTypeName(e.info(x).dtype)));
    return kNoValue;
  }
  std::vector<int64_t> order;
  Tensor sorted;
  const auto sort = [&]<typename T>(T (Tensor::*element)(int64_t) const) {
    order = OrderOfKeys(count, std::bind_front(element, &keys));
    std::vector<T> values;
    values.reserve(order.size());
    for (const int64_t i : order) values.push_back((keys.*element)(i));
    sorted = e.Copy<T>(values);
  };
  if (are_strings) {
    order = OrderOfKeys(count, [&](int64_t i) { return StringAt(keys, i); });
    sorted = e.Strings({std::ssize(order)}, [&](int64_t i) { return StringAt(keys, order[i]); });
  } else if (kIntegers.Has(keys.dtype())) {
    sort(&Tensor::IntAt);
  } else {
    sort(&Tensor::DoubleAt);
  }
  order.push_back(count);
  const ValueId found = e(ops::kFindKeys, {e.Cast(x, sorted.dtype()), e.Constant(sorted)});
  const ValueId places = e("Gather", {e.Constant(e.Copy<int64_t>(order)), found});
  for (int64_t i = count; sorted.dtype() == DType::kFloat64 && i-- > 0;) {
    if (std::isnan(keys.DoubleAt(i))) return e("Where", {e("IsNaN", {x}), e.Int(i), places});
  }
  return places;
}

PostTransform ReadPostTransform(Expansion& e) {
  return e.reader().Choice<PostTransform>(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

ValueId Transformed(Expansion& e, ValueId scores, PostTransform transform) {
  if (transform == PostTransform::kNone) return scores;
  if (transform == PostTransform::kSoftmax) return e("Softmax", {scores});
  if (transform == PostTransform::kLogistic) return e("Sigmoid", {scores});
  if (transform == PostTransform::kProbit) return Probit(e, scores);
  const ValueId is_zero = e("LessOrEqual", {e("Abs", {scores}), e.Like(1e-7, scores)});
  const ValueId hidden = e.Like(-std::numeric_limits<double>::infinity(), scores);
  return e("Softmax", {e("Where", {is_zero, hidden, scores})});
}

ValueId BestLabels(Expansion& e, const Tensor& labels, ValueId scores) {
  const ValueId best = e("ArgMax", {scores}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
  return e("Gather", {ListInShape(e, labels, "classlabels", {-1}), best});
}

ValueId BinaryLabels(Expansion& e, const Tensor& labels, ValueId scores, float threshold) {
  const ValueId is_second =
      e.Cast(e("Greater", {scores, e.Like(threshold, scores)}), DType::kInt64);
  return e("Gather",
           {ListInShape(e, labels, "classlabels", {2}), e("Squeeze", {is_second, e.List({1})})});
}

// Broadcasting makes the two columns for all rows at once, where a Concat would go item by item.
ValueId WithComplement(Expansion& e, ValueId scores, float total) {
  const auto pair = [&](float first, float second) {
    return e.Cast(e.Constant(Tensor::Of<float>({2}, {first, second})), e.info(scores).dtype);
  };
  return e("Add", {e("Mul", {scores, pair(-1, 1)}), pair(total, 0)});
}

}  // namespace ragtime

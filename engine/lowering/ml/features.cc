// Expands the operators that prepare features: scalers, imputers and encoders.

#include <numeric>

#include "engine/lowering/ml/parts.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// The list has one value for each feature, or one for all.
ValueId ForEachFeature(Expansion& e, const Tensor& list, std::string_view name, DType dtype) {
  return e.Cast(ListInShape(e, list, name, LengthOf(list) == 1 ? Shape() : Shape{-1}), dtype);
}

void Scaler(Expansion& e) {
  const DType given = e.info(e.input(0)).dtype;
  const DType dtype = given == DType::kFloat64 ? given : DType::kFloat32;
  const auto list = [&](const char* name) {
    return ForEachFeature(e, ListAttribute(e, {name}), name, dtype);
  };
  const ValueId centred = e("Sub", {e.Cast(e.input(0), dtype), list("offset")});
  e.Output(e.Cast(e("Mul", {centred, list("scale")}), DType::kFloat32));
}

void Imputer(Expansion& e) {
  const ValueId x = e.input(0);
  const DType dtype = e.info(x).dtype;
  const float replaced_float = e.reader().Float("replaced_value_float", 0);
  const int64_t replaced_integer = e.reader().Int("replaced_value_int64", 0);
  const Tensor values = ListAttribute(e, {"imputed_value_floats", "imputed_value_int64s"});
  const ValueId is_missing =
      !kFloats.Has(dtype)          ? e("Equal", {x, e.Cast(e.Int(replaced_integer), dtype)})
      : std::isnan(replaced_float) ? e("IsNaN", {x})
                                   : e("Equal", {x, e.Like(replaced_float, x)});
  e.Output(e("Where", {is_missing, ForEachFeature(e, values, "imputed_value", dtype), x}));
}

void Binarizer(Expansion& e) {
  const DType dtype = e.info(e.input(0)).dtype;
  const ValueId x = kFloats.Has(dtype) ? e.input(0) : e.Cast(e.input(0), DType::kFloat64);
  e.Output(e.Cast(e("Greater", {x, e.Like(e.reader().Float("threshold", 0), x)}), dtype));
}

// A row whose norm is zero stays as it is.
void Normalizer(Expansion& e) {
  constexpr const char* kReductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
  const ValueId x = e.Cast(e.input(0), DType::kFloat32);
  const ValueId norm =
      e(kReductions[e.reader().Choice<int>("norm", {"MAX", "L1", "L2"})], {x, e.List({-1})});
  e.Output(e("Div", {x, e("Where", {e("Equal", {norm, e.Scalar(0)}), e.Scalar(1), norm})}));
}

void OneHotEncoder(Expansion& e) {
  const Tensor categories = ListAttribute(e, {"cats_int64s", "cats_strings"});
  const ValueId count = e.Int(LengthOf(categories));
  ValueId places = PlacesIn(e, e.input(0), categories);
  if (!e.reader().Flag("zeros", true)) {
    places = e("ragtime.Require", {places, e("Less", {places, count})},
               {{"failure", std::string("a value is none of the encoder's categories")}});
  }
  e.Output(e.Cast(e("Equal", {e.Unsqueeze(places, {-1}), e.Iota(count)}), DType::kFloat32));
}

// `fallback` has one element, if it is present. Otherwise the attribute for the values' type
// counts.
void MapKeys(Expansion& e, const Tensor& keys, const Tensor& values, Tensor fallback) {
  NodeReader& node = e.reader();
  const std::string text = node.Find<std::string>("default_string").value_or("_Unused");
  const int64_t integer = node.Int("default_int64", -1);
  const float number = node.Float("default_float", -0.0F);
  if (!fallback.present()) {
    fallback = values.dtype() == DType::kString
                   ? e.Strings({1}, [&](int64_t) -> std::string_view { return text; })
               : kIntegers.Has(values.dtype()) ? Tensor::Of<int64_t>({1}, {integer})
                                               : Tensor::Of<float>({1}, {number});
  }
  const ValueId table =
      e.Concat({ListInShape(e, values, "its list of values", {LengthOf(keys)}),
                e.Cast(ListInShape(e, fallback, "default_tensor", {1}), values.dtype())});
  e.Output(e("Gather", {table, PlacesIn(e, e.input(0), keys)}));
}

// The strings are the keys if the input has strings, and are otherwise the values.
void MapEitherWay(Expansion& e, const Tensor& strings, const Tensor& integers) {
  const bool takes_strings = e.info(e.input(0)).dtype == DType::kString;
  MapKeys(e, takes_strings ? strings : integers, takes_strings ? integers : strings, {});
}

void CategoryMapper(Expansion& e) {
  MapEitherWay(e, ListAttribute(e, {"cats_strings"}), ListAttribute(e, {"cats_int64s"}));
}

void LabelEncoder(Expansion& e) {
  // The first version numbers the classes.
  if (const Tensor classes = ListAttribute(e, {"classes_strings"}); classes.present()) {
    std::vector<int64_t> numbers(classes.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    return MapEitherWay(e, classes, e.Copy<int64_t>(numbers));
  }
  const auto list = [&](const std::string& name) {
    return ListAttribute(e,
                         {name + "_floats", name + "_int64s", name + "_strings", name + "_tensor"});
  };
  MapKeys(e, list("keys"), list("values"), ListAttribute(e, {"default_tensor"}));
}

// The result of a list is one row.
void ArrayFeatureExtractor(Expansion& e) {
  const ValueId picked =
      e("Gather", {e.input(0), e.Reshape(e.input(1), {-1})}, {{"axis", int64_t{-1}}});
  e.Output(e.Unsqueeze(picked, e.RankOf(e.input(0)) == 1 ? Shape{0} : Shape()));
}

// Each input is cut to its width, or filled up with zeros.
void FeatureVectorizer(Expansion& e) {
  const auto widths = e.reader().Require<Shape>("inputdimensions");
  if (widths.size() != e.node().inputs.size())
    return e.Fail(Invalid("each input needs one of inputdimensions"));
  std::vector<ValueId> parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    const int64_t axis = e.RankOf(e.input(i)) > 1 ? 1 : 0;
    ValueId rows = e("Flatten", {e.Cast(e.input(i), DType::kFloat32)}, {{"axis", axis}});
    if (e.info(rows).rank() == 2 && e.info(rows).shape[1] != widths[i])
      rows = e.Slice(e("Pad", {rows, e.List({0, 0, 0, widths[i]})}), 1, 0, widths[i]);
    parts.push_back(rows);
  }
  e.Output(e.Concat(parts, 1));
}

constexpr Lowering kFeatureTable[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", ArrayFeatureExtractor, 2},
    {"ai.onnx.ml.Binarizer", Binarizer, 1},
    {"ai.onnx.ml.CategoryMapper", CategoryMapper, 1},
    {"ai.onnx.ml.FeatureVectorizer", FeatureVectorizer, 1, ValueInfo::kMaxList},
    {"ai.onnx.ml.Imputer", Imputer, 1},
    {"ai.onnx.ml.LabelEncoder", LabelEncoder, 1},
    {"ai.onnx.ml.Normalizer", Normalizer, 1},
    {"ai.onnx.ml.OneHotEncoder", OneHotEncoder, 1},
    {"ai.onnx.ml.Scaler", Scaler, 1},
};

}  // namespace

constexpr Lowerings kFeatureLowerings = kFeatureTable;

}  // namespace ragtime

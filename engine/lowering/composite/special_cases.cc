// Expands the uses of an operator that its kernel does not take, into uses that it does.

#include <numeric>

#include "engine/framework/block_packing.h"
#include "engine/lowering/expansion.h"
#include "engine/tensor/small_types.h"

namespace ragtime {
namespace {

DType TypeOfInput(const Graph& graph, const Node& node, size_t input) {
  return node.input(input) != kNoValue ? graph.info(node.inputs[input]).dtype : DType::kUndefined;
}

bool HasNoMatrix(const Graph& graph, const Node& node) {
  constexpr int64_t kOpsetOfAnyRank = 29;
  return node.opset >= kOpsetOfAnyRank && node.input(0) != kNoValue &&
         (!graph.info(node.inputs[0]).has_rank || graph.info(node.inputs[0]).rank() != 2);
}

void GemmOfAnyRank(Expansion& e) {
  const auto scaled = [&](ValueId x, float factor) {
    return factor == 1 ? x : e("Mul", {x, e.Like(factor, x)});
  };
  ValueId a = e.input(0);
  if (e.reader().Flag("transA") && e.RankOf(a) > 1) {
    Shape order(e.RankOf(a));
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    a = e.Transpose(a, order);
  }
  const ValueId b = e.Transpose(e.input(1), e.reader().Flag("transB") ? Shape{1, 0} : Shape{0, 1});
  const ValueId product = scaled(e("MatMul", {a, b}), e.reader().Float("alpha", 1));
  const float beta = e.reader().Float("beta", 1);
  e.Output(e.Plus(product, e.has_input(2) && beta != 0 ? scaled(e.input(2), beta) : kNoValue));
}

bool TakesMean(const Graph& /*graph*/, const Node& node) {
  return node.Get<std::string>("reduction", "") == "mean";
}

// The data's own element counts once. An integer mean is rounded down.
void ScatterMean(Expansion& e) {
  const DType dtype = e.info(e.input(0)).dtype,
              wide = kIntegers.Has(dtype) ? DType::kInt64 : DType::kFloat64;
  Attributes attributes = e.AttributesBut({});
  attributes["reduction"] = std::string("add");
  const ValueId data = e.Cast(e.input(0), wide), updates = e.Cast(e.input(2), wide);
  const auto ones = [&](ValueId like) {
    return e("Expand", {e.Like(1, like), e("Shape", {like})});
  };
  ValueId sums = e(e.node().op, {data, e.input(1), updates}, attributes);
  const ValueId counts = e(e.node().op, {ones(data), e.input(1), ones(updates)}, attributes);
  if (wide == DType::kInt64) sums = e("Sub", {sums, e("Mod", {sums, counts})});
  const ValueId means = e.Cast(e("Div", {sums, counts}), dtype);
  e.Output(e("Where", {e("Equal", {counts, e.Like(1, counts)}), e.input(0), means}));
}

bool HasOtherExponent(const Graph& graph, const Node& node) {
  const DType dtype = TypeOfInput(graph, node, 1);
  return kIntegers.Has(dtype) && !kIndices.Has(dtype);
}

void PowOfOtherExponent(Expansion& e) {
  const bool has_floats = kFloats.Has(e.info(e.input(0)).dtype);
  e.Output(
      e("Pow", {e.input(0), e.Cast(e.input(1), has_floats ? DType::kFloat64 : DType::kInt64)}));
}

bool CastsStrings(const Graph& graph, const Node& node) {
  return TypeOfInput(graph, node, 0) == DType::kString ||
         node.Get<int64_t>("to", 0) == static_cast<int64_t>(DType::kString);
}

void CastStrings(Expansion& e) {
  const ValueId x = e.input(0);
  const DType from = e.info(x).dtype;
  const Attributes attributes = e.AttributesBut({});
  const DType to =
      DTypeNumbered(e.reader().Require<int64_t>("to"), kCopyable).value_or(DType::kFloat64);
  if (from == to) return e.Output(x);
  if (to == DType::kString) {
    const DType wide = (kWideNumbers | kUnsigned).Has(from)       ? from
                       : (kComputable | kSmallIntegers).Has(from) ? DType::kInt64
                                                                  : DType::kFloat32;
    return e.Output(e("ragtime.FormatNumbers", {e.Cast(x, wide)}));
  }
  const DType wide = to == DType::kUint64 ? to
                     : kIntegers.Has(to)  ? DType::kInt64
                                          : DType::kFloat64;
  e.Output(e("Cast", {e("ragtime.ParseNumbers", {x}, {{"to", static_cast<int64_t>(wide)}})},
             attributes));
}

bool HasOtherFloats(const Graph& graph, const Node& node) {
  const std::optional<DType> output = DTypeNumbered(node.Get<int64_t>("output_dtype", 0), kHalves);
  return TypeOfInput(graph, node, 1) == DType::kFloat8E8M0 ||
         (node.op == "DequantizeLinear" && output);
}

// The kernels take FP32 scales, and dequantise to FP32.
void QuantizationInFp32(Expansion& e) {
  const bool dequantizes = e.node().op == "DequantizeLinear";
  const ValueId result =
      e(e.node().op, {e.input(0), e.Cast(e.input(1), DType::kFloat32), e.input(2)},
        dequantizes ? e.AttributesBut({"output_dtype"}) : e.AttributesBut({}));
  const int64_t to = dequantizes ? e.reader().Int("output_dtype", 0) : 0;
  e.Output(to != 0 ? e("Cast", {result}, {{"to", to}}) : result);
}

bool GathersSmallIntegers(const Graph& graph, const Node& node) {
  return kSmallIntegers.Has(TypeOfInput(graph, node, 0));
}

// The kernel takes the table as bytes.
void GatherSmallIntegers(Expansion& e) {
  const ValueInfo table = e.info(e.input(0));
  const Tensor zeros = e.StoredConstant(e.input(3));
  const int64_t block = e.reader().Int("block_size", 128), bits = BitsOf(table.dtype);
  if (!table.is_constant() || table.rank() != 2 || block < 1 ||
      table.tensor->shape()[1] * bits % 8 != 0 || zeros.present() != e.has_input(3))
    return e.Fail(Unsupported("its table must be a constant matrix whose rows fill whole bytes"));
  const int64_t rows = table.tensor->shape()[0], width = table.tensor->shape()[1],
                blocks = (width - 1) / block + 1;
  if (zeros.present() && (zeros.dtype() != table.dtype || zeros.shape() != Shape{rows, blocks}))
    return e.Fail(Invalid("its zero points do not fit its table"));
  const absl::StatusOr<Tensor> packed = PackRows(*table.tensor, width, e.budget());
  const absl::StatusOr<Tensor> packed_zeros =
      PackZeroPoints(zeros, table.dtype, rows, blocks, e.budget());
  e.Fail(packed.status());
  e.Fail(packed_zeros.status());
  if (!e.status().ok()) return;
  Attributes attributes = e.AttributesBut({});
  attributes["bits"] = bits;
  e.Output(e(e.node().op, {e.Constant(*packed), e.input(1), e.input(2), e.Constant(*packed_zeros)},
             attributes));
}

constexpr Lowering kSpecialCaseTable[] = {
    {.op = "Cast", .expand = CastStrings, .least_inputs = 1, .applies = CastsStrings},
    {.op = "DequantizeLinear",
     .expand = QuantizationInFp32,
     .least_inputs = 2,
     .most_inputs = 3,
     .applies = HasOtherFloats},
    {.op = "Gemm",
     .expand = GemmOfAnyRank,
     .least_inputs = 2,
     .most_inputs = 3,
     .applies = HasNoMatrix},
    {.op = "Pow", .expand = PowOfOtherExponent, .least_inputs = 2, .applies = HasOtherExponent},
    {.op = "QuantizeLinear",
     .expand = QuantizationInFp32,
     .least_inputs = 2,
     .most_inputs = 3,
     .applies = HasOtherFloats},
    {.op = "ScatterElements", .expand = ScatterMean, .least_inputs = 3, .applies = TakesMean},
    {.op = "ScatterND", .expand = ScatterMean, .least_inputs = 3, .applies = TakesMean},
    {.op = "com.microsoft.GatherBlockQuantized",
     .expand = GatherSmallIntegers,
     .least_inputs = 3,
     .most_inputs = 4,
     .applies = GathersSmallIntegers},
};

}  // namespace

constexpr Lowerings kSpecialCaseLowerings = kSpecialCaseTable;

}  // namespace ragtime

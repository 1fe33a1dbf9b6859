// Expands the operators that ONNX Runtime's quantiser writes. Matrix multiplications and
// convolutions become exact sums of integers. The others become float operators between a
// DequantizeLinear and a QuantizeLinear, which the passes then fuse.

#include "engine/framework/axes.h"
#include "engine/framework/fused.h"
#include "engine/lowering/expansion.h"
#include "engine/operators/shape/transposing.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;
using ops::IntegerInput;

// Dequantises an operand, whose values, scale and zero point are the node's inputs from `first` on.
ValueId Dequantized(Expansion& e, size_t first) {
  return e("DequantizeLinear", {e.input(first), e.input(first + 1), e.input(first + 2)});
}

// Quantises a result, whose scale and zero point are the node's inputs from `first` on. Without a
// zero point, the result has the type of `like`.
ValueId Quantized(Expansion& e, ValueId value, size_t first, ValueId like) {
  const ValueId zero = e.input(first + 1);
  return e("QuantizeLinear", {value, e.input(first), zero},
           {{"output_dtype", static_cast<int64_t>(e.info(zero != kNoValue ? zero : like).dtype)}});
}

ValueId Convolve(Expansion& e, std::initializer_list<std::pair<int, ValueId>> given, DType to) {
  std::vector<ValueId> inputs(IntegerInput::kCount, kNoValue);
  for (const auto& [place, value] : given) inputs[place] = value;
  return e.Convolve(ops::kIntegerConv, inputs, {{"to", static_cast<int64_t>(to)}});
}

void ConvInteger(Expansion& e) {
  e.Output(Convolve(e,
                    {{kX, e.input(0)},
                     {kWeights, e.input(1)},
                     {IntegerInput::kXZeroPoint, e.input(2)},
                     {IntegerInput::kWeightZeroPoint, e.input(3)}},
                    DType::kInt32));
}

// The three scales are combined into one factor first. Wherever that factor is exact, a result that
// lies halfway between two integers stays exactly halfway, and so is rounded correctly.
void QLinearConv(Expansion& e) {
  for (const int i : {1, 6})
    e.reader().Fail(CheckScalar(e.info(e.input(i)), "the scale of an input or an output"));
  const ValueId scales = e("Div", {e("Mul", {e.input(1), e.input(4)}), e.input(6)});
  const ValueId unrounded = Convolve(e,
                                     {{kX, e.input(0)},
                                      {IntegerInput::kXZeroPoint, e.input(2)},
                                      {kWeights, e.input(3)},
                                      {IntegerInput::kWeightZeroPoint, e.input(5)},
                                      {IntegerInput::kOffsets, e.input(8)},
                                      {IntegerInput::kScales, scales}},
                                     DType::kFloat32);
  e.Output(e("QuantizeLinear", {unrounded, e.Scalar(1), e.input(7)}));
}

void QLinearMatMul(Expansion& e) {
  const ValueInfo left = e.info(e.input(1));
  const bool for_rows = left.rank() == 1 && left.shape[0] != 1;
  const ValueId scales =
      e("Mul", {for_rows ? e("Unsqueeze", {e.input(1), e.List({1})}) : e.input(1), e.input(4)});
  const ValueId sums = e("MatMulInteger", {e.input(0), e.input(3), e.input(2), e.input(5)});
  const ValueId unrounded =
      e("Mul", {e.Cast(sums, DType::kFloat32), e("Div", {scales, e.input(6)})});
  e.Output(e("QuantizeLinear", {unrounded, e.Scalar(1), e.input(7)}));
}

void QGemm(Expansion& e) {
  const auto operand = [&](int i, const char* flag) {
    return e.reader().Flag(flag) ? e("Transpose", {e.input(i)}) : e.input(i);
  };
  ValueId sums =
      e("MatMulInteger", {operand(0, "transA"), operand(3, "transB"), e.input(2), e.input(5)});
  if (e.input(6) != kNoValue) sums = e("Add", {sums, e.input(6)});
  const ValueId scales =
      e("Mul", {e("Mul", {e.Scalar(e.reader().Float("alpha", 1)), e.input(1)}), e.input(4)});
  const ValueId floats = e.Cast(sums, DType::kFloat32);
  if (e.input(7) == kNoValue) {
    e.Output(e("Mul", {floats, scales}));
    return;
  }
  e.Output(e("QuantizeLinear",
             {e("Mul", {floats, e("Div", {scales, e.input(7)})}), e.Scalar(1), e.input(8)}));
}

// Returns the name of the float operator, such as "Add" for "com.microsoft.QLinearAdd".
std::string FloatOperatorName(const Expansion& e) {
  return e.node().op.substr(std::string_view("com.microsoft.QLinear").size());
}

void QLinearUnary(Expansion& e) {
  e.Output(Quantized(e, e(FloatOperatorName(e), {Dequantized(e, 0)}, e.AttributesBut({})), 3,
                     e.input(0)));
}

void QLinearBinary(Expansion& e) {
  e.Output(
      Quantized(e, e(FloatOperatorName(e), {Dequantized(e, 0), Dequantized(e, 3)}), 6, e.input(0)));
}

void QLinearPool(Expansion& e) {
  const bool last = e.reader().Flag("channels_last");
  const Shape order = ChannelsLastOrder(last ? std::max(e.RankOf(e.input(0)), 2) : 2);
  const auto moved = [&](ValueId x, const Shape& perm) {
    return last ? e("Transpose", {x}, {{"perm", perm}}) : x;
  };
  const ValueId pooled = e(FloatOperatorName(e), {moved(Dequantized(e, 0), InverseOrder(order))},
                           e.AttributesBut({"channels_last"}));
  e.Output(Quantized(e, moved(pooled, order), 3, e.input(0)));
}

void QLinearSoftmax(Expansion& e) {
  const Node softmax = {.op = "Softmax",
                        .opset = e.reader().Require<int64_t>("opset"),
                        .inputs = {Dequantized(e, 0)},
                        .attributes = {{"axis", e.reader().Int("axis", -1)}}};
  e.Output(Quantized(e, e.Add(softmax, 1)[0], 3, e.input(0)));
}

void QLinearConcat(Expansion& e) {
  std::vector<ValueId> parts;
  for (size_t i = 2; i < e.node().inputs.size(); i += 3)
    parts.push_back(Quantized(e, Dequantized(e, i), 0, e.input(2)));
  e.Output(e("Concat", parts, e.AttributesBut({})));
}

void QLinearWhere(Expansion& e) {
  const auto requantized = [&](size_t first) {
    return Quantized(e, Dequantized(e, first), 7, e.input(1));
  };
  e.Output(e("Where", {e.input(0), requantized(1), requantized(4)}));
}

// The weights are [directions, depth, gates], with scales for each direction, or each of its gates.
// The cell runs in FP32.
void DynamicQuantizeLSTM(Expansion& e) {
  const auto weights = [&](int input, int scale) {
    const auto spread = [&](ValueId value) { return e("Reshape", {value, e.List({0, -1, 1})}); };
    const ValueId codes =
        e.Cast(e("Transpose", {e.input(input)}, {{"perm", Shape{0, 2, 1}}}), DType::kFloat32);
    return e("Mul", {e("Sub", {codes, spread(e.Cast(e.input(scale + 1), DType::kFloat32))}),
                     spread(e.input(scale))});
  };
  Node lstm = {.op = "LSTM",
               .inputs = {e.input(0), weights(1, 8), weights(2, 10)},
               .attributes = e.AttributesBut({})};
  for (int i = 3; i < 8; ++i) lstm.inputs.push_back(e.input(i));
  const std::vector<ValueId> outputs = e.Add(lstm, e.node().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) e.Output(outputs[i], i);
}

// ONNX Runtime wrote its own QuantizeLinear and DequantizeLinear before ONNX's took small types.
void StandardQuantization(Expansion& e) {
  e.Output(e(e.node().op.substr(e.node().op.rfind('.') + 1), e.node().inputs, e.AttributesBut({})));
}

constexpr Lowering kQuantizedTable[] = {
    {"ConvInteger", ConvInteger, 2, 4},
    {"QLinearConv", QLinearConv, 8, 9},
    {"QLinearMatMul", QLinearMatMul, 8, 8},
    {"com.microsoft.DequantizeLinear", StandardQuantization, 2, 3},
    {"com.microsoft.DynamicQuantizeLSTM", DynamicQuantizeLSTM, 3, 12, 3},
    {"com.microsoft.QGemm", QGemm, 6, 9},
    {"com.microsoft.QLinearAdd", QLinearBinary, 2, 8},
    {"com.microsoft.QLinearAveragePool", QLinearPool, 2, 5},
    {"com.microsoft.QLinearConcat", QLinearConcat, 5, ValueInfo::kMaxList},
    {"com.microsoft.QLinearGlobalAveragePool", QLinearPool, 5, 5},
    {"com.microsoft.QLinearLeakyRelu", QLinearUnary, 2, 5},
    {"com.microsoft.QLinearMul", QLinearBinary, 2, 8},
    {"com.microsoft.QLinearSigmoid", QLinearUnary, 2, 5},
    {"com.microsoft.QLinearSoftmax", QLinearSoftmax, 2, 5},
    {"com.microsoft.QLinearWhere", QLinearWhere, 9, 9},
    {"com.microsoft.QuantizeLinear", StandardQuantization, 2, 3},
};

}  // namespace

constexpr Lowerings kQuantizedLowerings = kQuantizedTable;

}  // namespace ragtime

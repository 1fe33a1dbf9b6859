#include "engine/operators/registry.h"

#include <algorithm>
#include <cctype>

#include "base/status.h"
#include "engine/framework/node_reader.h"
#include "engine/framework/plugins.h"
#include "engine/operators/opencl/device_registry.h"

namespace ragtime {
namespace ops {

// Each operator's own file instantiates this.
template <typename Op>
std::unique_ptr<Operator> Make(NodeReader& node);

template <typename Op>
class ChannelsFirst;
template <typename Op>
class Global;

namespace {

struct Kernel {
  std::string_view op;
  std::unique_ptr<Operator> (*make)(NodeReader&);
  TypeSet types;  // What T may be.
  // A letter for each input: T, Index, Bool, Wide number, Float, Octet, Sum (INT32) or Any. Those
  // in lower case may be left out, and a final * repeats the last.
  std::string_view inputs;
  int most_outputs = 1;
};

constexpr TypeSet kFp32 = {DType::kFloat32};
constexpr TypeSet kFp64 = {DType::kFloat64};
constexpr TypeSet kPoolable = kFloats | kInt8Types;
constexpr TypeSet kCodes = kInt8Types | TypeSet{DType::kInt16, DType::kUint16, DType::kInt32};
constexpr int kMany = ValueInfo::kMaxList;

}  // namespace

constexpr Kernel kKernels[] = {
    {"Abs", Make<class Abs>, kSigned, "T"},
    {"Acos", Make<class FloatFunction>, kFloats, "T"},
    {"Acosh", Make<class FloatFunction>, kFloats, "T"},
    {"Add", Make<class Add>, kNumbers, "TT"},
    {"And", Make<class And>, kBools, "TT"},
    {"ArgMax", Make<class ArgMax>, kNumbers, "T"},
    {"ArgMin", Make<class ArgMin>, kNumbers, "T"},
    {"Asin", Make<class FloatFunction>, kFloats, "T"},
    {"Asinh", Make<class FloatFunction>, kFloats, "T"},
    {"Atan", Make<class FloatFunction>, kFloats, "T"},
    {"Atanh", Make<class FloatFunction>, kFloats, "T"},
    {"AveragePool", Make<ChannelsFirst<class AveragePool>>, kFloats, "T"},
    {"BatchNormalization", Make<ChannelsFirst<class BatchNormalization>>, kFloats, "TWWWW"},
    {"BitCast", Make<class BitCast>, kAnyType, "T"},
    {"BitShift", Make<class BitShift>, kUnsigned, "TT"},
    {"BitwiseAnd", Make<class BitwiseAnd>, kIntegers, "TT"},
    {"BitwiseNot", Make<class BitwiseNot>, kIntegers, "T"},
    {"BitwiseOr", Make<class BitwiseOr>, kIntegers, "TT"},
    {"BitwiseXor", Make<class BitwiseXor>, kIntegers, "TT"},
    {"Cast", Make<class Cast>, kAnyType, "T"},
    {"Ceil", Make<class FloatFunction>, kFloats, "T"},
    {"Celu", Make<class FloatFunction>, kFloats, "T"},
    {"Clip", Make<class Clip>, kNumbers, "Ttt"},
    {"Col2Im", Make<class Col2Im>, kFloats, "TII"},
    {"Concat", Make<class Concat>, kAnyType, "T*"},
    {"ConstantOfShape", Make<class ConstantOfShape>, kIndices, "T"},
    {"Conv", Make<ChannelsFirst<class Conv>>, kFp32, "TTt"},
    {"ConvTranspose", Make<ChannelsFirst<class ConvTranspose>>, kFp32, "TTt"},
    {"Cos", Make<class FloatFunction>, kFloats, "T"},
    {"Cosh", Make<class FloatFunction>, kFloats, "T"},
    {"CumProd", Make<class CumSum>, kWideNumbers, "TI"},
    {"CumSum", Make<class CumSum>, kWideNumbers, "TI"},
    {"DFT", Make<class DFT>, kFloats, "Tii"},
    {"DequantizeLinear", Make<class DequantizeLinear>, kCodes, "TFa"},
    {"Det", Make<class Det>, kFloats, "T"},
    {"Div", Make<class Div>, kNumbers, "TT"},
    {"Dropout", Make<class Dropout>, kAnyType, "Tab", 2},
    {"DynamicQuantizeLinear", Make<class DynamicQuantizeLinear>, kFp32, "T", 3},
    {"Elu", Make<class FloatFunction>, kFloats, "T"},
    {"Equal", Make<class Equal>, kComputable, "TT"},
    {"Erf", Make<class Erf>, kFloats, "T"},
    {"Exp", Make<class Exp>, kFloats, "T"},
    {"Expand", Make<class Expand>, kAnyType, "TI"},
    {"Flatten", Make<class Flatten>, kAnyType, "T"},
    {"Floor", Make<class FloatFunction>, kFloats, "T"},
    {"GRU", Make<class GRU>, kFloats, "TTTtit", 2},
    {"Gather", Make<class Gather>, kAnyType, "TI"},
    {"GatherElements", Make<class GatherElements>, kAnyType, "TI"},
    {"GatherND", Make<class GatherND>, kAnyType, "TI"},
    {"Gelu", Make<class Gelu>, kFp32, "T"},
    {"Gelu", Make<class FloatFunction>, kFp64, "T"},
    {"Gemm", Make<class Gemm>, kFloats, "TTt"},
    {"GlobalAveragePool", Make<Global<class ReduceMean>>, kFloats, "T"},
    {"GlobalMaxPool", Make<Global<class ReduceMax>>, kFloats, "T"},
    {"Greater", Make<class Greater>, kNumbers, "TT"},
    {"GreaterOrEqual", Make<class GreaterOrEqual>, kNumbers, "TT"},
    {"GridSample", Make<class GridSample>, kFloats, "TT"},
    {"GroupNormalization", Make<ChannelsFirst<class GroupNormalization>>, kFloats, "TTT"},
    {"HardSigmoid", Make<class HardSigmoid>, kFp32, "T"},
    {"HardSigmoid", Make<class FloatFunction>, kFp64, "T"},
    {"HardSwish", Make<class HardSwish>, kFp32, "T"},
    {"HardSwish", Make<class FloatFunction>, kFp64, "T"},
    {"Identity", Make<class Identity>, kAnyType, "T"},
    {"If", Make<class If>, kBools, "Ta*", kMany},
    {"InstanceNormalization", Make<ChannelsFirst<class InstanceNormalization>>, kFloats, "TTT"},
    {"IsNaN", Make<class IsNaN>, kFloats, "T"},
    {"LSTM", Make<class LSTM>, kFloats, "TTTtittt", 3},
    {"LayerNormalization", Make<class LayerNormalization>, kFp32, "TTt", 3},
    {"LeakyRelu", Make<class LeakyRelu>, kFp32, "T"},
    {"LeakyRelu", Make<class FloatFunction>, kFp64, "T"},
    {"Less", Make<class Less>, kNumbers, "TT"},
    {"LessOrEqual", Make<class LessOrEqual>, kNumbers, "TT"},
    {"LinearAttention", Make<class LinearAttention>, kFp32, "TTTttt", 2},
    {"Log", Make<class Log>, kFloats, "T"},
    {"LogSoftmax", Make<class LogSoftmax>, kFloats, "T"},
    {"Loop", Make<class Loop>, kIndices, "ta*", kMany},
    {"LpPool", Make<ChannelsFirst<class LpPool>>, kFloats, "T"},
    {"MatMul", Make<class MatMul>, kWideNumbers, "TT"},
    {"MatMulInteger", Make<class MatMulInteger>, kInt8Types, "TOoo"},
    {"Max", Make<class Max>, kNumbers, "T*"},
    {"MaxPool", Make<ChannelsFirst<class MaxPool>>, kPoolable, "T", 2},
    {"MelWeightMatrix", Make<class MelWeightMatrix>, kIndices, "TIIWW"},
    {"Min", Make<class Min>, kNumbers, "T*"},
    {"Mish", Make<class FloatFunction>, kFloats, "T"},
    {"Mod", Make<class Mod>, kNumbers, "TT"},
    {"Mul", Make<class Mul>, kNumbers, "TT"},
    {"Neg", Make<class Neg>, kSigned, "T"},
    {"NonMaxSuppression", Make<class NonMaxSuppression>, kFp32, "TTitt"},
    {"NonZero", Make<class NonZero>, kComputable, "T"},
    {"Not", Make<class Not>, kBools, "T"},
    {"Or", Make<class Or>, kBools, "TT"},
    {"PRelu", Make<class PRelu>, kFloats, "TT"},
    {"Pad", Make<class Pad>, kAnyType, "Titi"},
    {"Pow", Make<class Pow>, kWideNumbers, "TW"},
    {"QuantizeLinear", Make<class QuantizeLinear>, kFp32, "TTa"},
    {"RNN", Make<class RNN>, kFloats, "TTTtit", 2},
    {"RandomNormalLike", Make<class RandomLike>, kAnyType, "T"},
    {"RandomUniformLike", Make<class RandomLike>, kAnyType, "T"},
    {"Range", Make<class Range>, kWideNumbers, "TTT"},
    {"Reciprocal", Make<class Reciprocal>, kFloats, "T"},
    {"ReduceL2", Make<class ReduceL2>, kWideNumbers, "Ti"},
    {"ReduceMax", Make<class ReduceMax>, kWideNumbers | kInt8Types | kBools, "Ti"},
    {"ReduceMean", Make<class ReduceMean>, kWideNumbers, "Ti"},
    {"ReduceMin", Make<class ReduceMin>, kWideNumbers | kInt8Types | kBools, "Ti"},
    {"ReduceProd", Make<class ReduceProd>, kWideNumbers, "Ti"},
    {"ReduceSum", Make<class ReduceSum>, kWideNumbers, "Ti"},
    {"Relu", Make<class Relu>, kSigned, "T"},
    {"Reshape", Make<class Reshape>, kAnyType, "TI"},
    {"Resize", Make<class Resize>, kAnyType, "Twwi"},
    {"RoiAlign", Make<class RoiAlign>, kFp32, "TTI"},
    {"Round", Make<class FloatFunction>, kFloats, "T"},
    {"ScatterElements", Make<class ScatterElements>, kComputable, "TIT"},
    {"ScatterND", Make<class ScatterND>, kComputable, "TIT"},
    {"Selu", Make<class FloatFunction>, kFloats, "T"},
    {"Shape", Make<class ShapeOf>, kAnyType, "T"},
    {"Shrink", Make<class FloatFunction>, kFloats, "T"},
    {"Sigmoid", Make<class Sigmoid>, kFloats, "T"},
    {"Sign", Make<class Sign>, kNumbers, "T"},
    {"Sin", Make<class FloatFunction>, kFloats, "T"},
    {"Sinh", Make<class FloatFunction>, kFloats, "T"},
    {"Size", Make<class SizeOf>, kAnyType, "T"},
    {"Slice", Make<class Slice>, kAnyType, "Tiiii"},
    {"Softmax", Make<class Softmax>, kFloats, "T"},
    {"Softplus", Make<class FloatFunction>, kFloats, "T"},
    {"Softsign", Make<class FloatFunction>, kFloats, "T"},
    {"Split", Make<class Split>, kAnyType, "Ti", kMany},
    {"Sqrt", Make<class Sqrt>, kFloats, "T"},
    {"Squeeze", Make<class Squeeze>, kAnyType, "Ti"},
    {"Sub", Make<class Sub>, kNumbers, "TT"},
    {"Swish", Make<class Swish>, kFp32, "T"},
    {"Swish", Make<class FloatFunction>, kFp64, "T"},
    {"Tan", Make<class FloatFunction>, kFloats, "T"},
    {"Tanh", Make<class Tanh>, kFloats, "T"},
    {"ThresholdedRelu", Make<class FloatFunction>, kFloats, "T"},
    {"Tile", Make<class Tile>, kAnyType, "TI"},
    {"TopK", Make<class TopK>, kWideNumbers, "Ti", 2},
    {"Transpose", Make<class Transpose>, kAnyType, "T"},
    {"Unique", Make<class Unique>, kComputable, "T", 4},
    {"Unsqueeze", Make<class Unsqueeze>, kAnyType, "Ti"},
    {"Where", Make<class Where>, kComputable, "BTT"},
    {"Xor", Make<class Xor>, kBools, "TT"},
    {"ai.ragtime.ToSequence", Make<class ToSequence>, kAnyType, "Ti"},
    {"ai.ragtime.ToSequenceLike", Make<class ToSequenceLike>, kAnyType, "TA"},
    {"ai.ragtime.UnpackSequence", Make<class UnpackSequence>, kAnyType, "T", 2},
    {"ragtime.Attention", Make<class FusedAttention>, kFp32, "TTTt"},
    {"ragtime.AveragePool", Make<class AveragePool>, kFloats, "T"},
    {"ragtime.BatchNormalization", Make<class BatchNormalization>, kFloats, "TWWWW"},
    {"ragtime.BfloatConv", Make<class BfloatConv>, kFp32, "TTttt"},
    {"ragtime.BfloatLinear", Make<class BfloatConv>, kFp32, "TTttt"},
    {"ragtime.BinaryConv",
     Make<class BinaryConv>,
     {DType::kFloat32, DType::kUint64},
     "TFffffaaaas"},
    {"ragtime.ByteArithmetic", Make<class ByteArithmetic>, kInt8Types, "TO"},
    {"ragtime.Conv", Make<class Conv>, kFp32, "TTttt"},
    {"ragtime.ConvTranspose", Make<class ConvTranspose>, kFp32, "TTttt"},
    {"ragtime.Download", Make<class Identity>, kFp32, "T"},
    {"ragtime.FitMask", Make<class FitMask>, kFloats, "TI"},
    {"ragtime.GroupNormalization", Make<class GroupNormalization>, kFloats, "TTT"},
    {"ragtime.InstanceNormalization", Make<class InstanceNormalization>, kFloats, "TTT"},
    {"ragtime.IntegerConv", Make<class IntegerConv>, kInt8Types, "TOffffsfooa"},
    {"ragtime.IntegerLinear", Make<class IntegerConv>, kInt8Types, "TOffffsfooa"},
    {"ragtime.InvertedResidual", Make<class InvertedResidual>, kFp32, "TTtttttt"},
    {"ragtime.KeysInRange", Make<class KeysInRange>, kIndices, "TI"},
    {"ragtime.Linear", Make<class Linear>, kFp32, "TTttt"},
    {"ragtime.LpPool", Make<class LpPool>, kFloats, "T"},
    {"ragtime.MaxPool", Make<class MaxPool>, kPoolable, "T", 2},
    {"ragtime.LookupTable", Make<class LookupTable>, kInt8Types, "T"},
    {"ragtime.Upload", Make<class Identity>, kFp32, "T"},
    {"ragtime.WinogradConv", Make<class WinogradConv>, kFp32, "TTttt"},
};

}  // namespace ops

namespace {

TypeSet TypesFor(char letter, DType t) {
  switch (std::toupper(letter)) {
    case 'T':
      return {t};
    case 'I':
      return kIndices;
    case 'B':
      return kBools;
    case 'F':
      return {DType::kFloat32};
    case 'O':
      return kInt8Types;
    case 'S':
      return {DType::kInt32};
    case 'W':
      return kWideNumbers;
    default:
      return kAnyType;
  }
}

absl::Status CheckInputs(std::string_view letters, ValueInfos in, DType t) {
  const bool repeats = letters.ends_with('*');
  if (repeats) letters.remove_suffix(1);
  if (!repeats && in.size() > letters.size()) {
    return Invalid("it has {} inputs, but takes at most {}", in.size(), letters.size());
  }
  for (size_t i = 0; i < std::max(in.size(), letters.size()); ++i) {
    const char letter = letters[std::min(i, letters.size() - 1)];
    const TypeSet types = TypesFor(letter, t);
    if (!in[i].present() && std::isupper(letter) != 0) return Invalid("input {} is missing", i);
    if (in[i].present() && !types.Has(in[i].dtype)) {
      return Invalid("input {} is {}, but must be {}", i, DTypeName(in[i].dtype), types.ToString());
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsSupported(std::string_view op) {
  return !op.starts_with("ragtime.") && std::ranges::count(ops::kKernels, op, &ops::Kernel::op) > 0;
}

std::map<std::string_view, TypeSet> SupportedOperators() {
  std::map<std::string_view, TypeSet> all;
  for (const ops::Kernel& kernel : ops::kKernels) {
    if (!IsSupported(kernel.op)) continue;
    TypeSet& types = all.try_emplace(kernel.op, kernel.types).first->second;
    types = types | kernel.types;
  }
  return all;
}

absl::StatusOr<std::unique_ptr<Operator>> MakeOperator(const Graph& graph, const Node& node,
                                                       const Target& target) {
  NodeReader reader(graph, node, target.isa);
  const auto checked =
      [&](std::unique_ptr<Operator> op) -> absl::StatusOr<std::unique_ptr<Operator>> {
    RAGTIME_RETURN_IF_ERROR(reader.Finish());
    return op;
  };
  if (target.HasPlugin(node.op)) return checked(target.plugins->Make(reader));

  ValueInfoList infos = graph.InputInfos(node);
  for (ValueInfo& info : infos) {
    if (node.device != Device::kCpu && info.dtype == target.precision) info.dtype = DType::kFloat32;
  }
  DType t = DType::kUndefined;
  TypeSet offered = {};
  for (const ops::Kernel& kernel : ops::kKernels) {
    if (kernel.op != node.op) continue;
    t = ValueInfos(infos)[kernel.inputs.find_first_of("Tt")].dtype;
    RAGTIME_RETURN_IF_ERROR(CheckInputs(kernel.inputs, infos, t));
    offered = offered | kernel.types;
    if (t != DType::kUndefined && !kernel.types.Has(t)) continue;
    if (node.outputs.empty() || std::ssize(node.outputs) > kernel.most_outputs) {
      return Invalid("it cannot have {} outputs", node.outputs.size());
    }
    RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<Operator> op, checked(kernel.make(reader)));
    if (node.device == Device::kCpu) return op;
    return checked(MoveToDevice(std::move(op), node.device, t, reader, target));
  }
  return Unsupported("it is supported for {}, but not for {}", offered.ToString(), DTypeName(t));
}

}  // namespace ragtime

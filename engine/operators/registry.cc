// The table of operators. To find the source of one, search for the class that its row names:
//   git grep 'Make<Abs>' engine
// The operator's own file instantiates Make for that class, and the linker connects the two. This
// file only declares the classes, so it includes no operator's header.

#include "engine/operators/registry.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/node_reader.h"
#include "engine/framework/plugins.h"
#include "engine/operators/opencl/device_registry.h"
#include "engine/operators/signatures.h"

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

// An operator has several rows if different classes compute it for different types.
struct Kernel {
  std::string_view op;
  std::unique_ptr<Operator> (*make)(NodeReader&);
  TypeSet types;  // The types that the signature's T may be.
  signatures::Signature inputs;
  int most_outputs = 1;
};

using signatures::kFp32;
constexpr TypeSet kFp64 = {DType::kFloat64};
constexpr TypeSet kPoolable = kFloats | kInt8Types;
constexpr TypeSet kCodes = kInt8Types | TypeSet{DType::kInt16, DType::kUint16, DType::kInt32};
constexpr int kMany = ValueInfo::kMaxList;

}  // namespace

constexpr Kernel kKernels[] = {
    {"Abs", Make<class Abs>, kSigned, signatures::kUnary},
    {"Acos", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Acosh", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Add", Make<class Add>, kNumbers, signatures::kBinary},
    {"And", Make<class And>, kBools, signatures::kBinary},
    {"ArgMax", Make<class ArgMax>, kNumbers, signatures::kUnary},
    {"ArgMin", Make<class ArgMin>, kNumbers, signatures::kUnary},
    {"Asin", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Asinh", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Atan", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Atanh", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"AveragePool", Make<ChannelsFirst<class AveragePool>>, kFloats, signatures::kUnary},
    {"BatchNormalization", Make<ChannelsFirst<class BatchNormalization>>, kFloats,
     signatures::kBatchNormalization},
    {"BitCast", Make<class BitCast>, kAnyType, signatures::kUnary},
    {"BitShift", Make<class BitShift>, kUnsigned, signatures::kBinary},
    {"BitwiseAnd", Make<class BitwiseAnd>, kIntegers, signatures::kBinary},
    {"BitwiseNot", Make<class BitwiseNot>, kIntegers, signatures::kUnary},
    {"BitwiseOr", Make<class BitwiseOr>, kIntegers, signatures::kBinary},
    {"BitwiseXor", Make<class BitwiseXor>, kIntegers, signatures::kBinary},
    {"Cast", Make<class Cast>, kAnyType, signatures::kUnary},
    {"Ceil", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Celu", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Clip", Make<class Clip>, kNumbers, signatures::kClip},
    {"Col2Im", Make<class Col2Im>, kFloats, signatures::kCol2Im},
    {"Concat", Make<class Concat>, kAnyType, signatures::kVariadic},
    {"ConstantOfShape", Make<class ConstantOfShape>, kIndices, signatures::kUnary},
    {"Conv", Make<ChannelsFirst<class Conv>>, kFp32, signatures::kConv},
    {"ConvTranspose", Make<ChannelsFirst<class ConvTranspose>>, kFp32, signatures::kConv},
    {"Cos", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Cosh", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"CumProd", Make<class CumSum>, kWideNumbers, signatures::kCumulative},
    {"CumSum", Make<class CumSum>, kWideNumbers, signatures::kCumulative},
    {"DFT", Make<class DFT>, kFloats, signatures::kDft},
    {"DequantizeLinear", Make<class DequantizeLinear>, kCodes, signatures::kDequantizeLinear},
    {"Det", Make<class Det>, kFloats, signatures::kUnary},
    {"Div", Make<class Div>, kNumbers, signatures::kBinary},
    {"Dropout", Make<class Dropout>, kAnyType, signatures::kDropout, 2},
    {"DynamicQuantizeLinear", Make<class DynamicQuantizeLinear>, kFp32, signatures::kUnary, 3},
    {"Elu", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Equal", Make<class Equal>, kComputable, signatures::kBinary},
    {"Erf", Make<class Erf>, kFloats, signatures::kUnary},
    {"Exp", Make<class Exp>, kFloats, signatures::kUnary},
    {"Expand", Make<class Expand>, kAnyType, signatures::kDataAndShape},
    {"Flatten", Make<class Flatten>, kAnyType, signatures::kUnary},
    {"Floor", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"GRU", Make<class GRU>, kFloats, signatures::kRnnOrGru, 2},
    {"Gather", Make<class Gather>, kAnyType, signatures::kDataAndIndices},
    {"GatherElements", Make<class GatherElements>, kAnyType, signatures::kDataAndIndices},
    {"GatherND", Make<class GatherND>, kAnyType, signatures::kDataAndIndices},
    {"Gelu", Make<class Gelu>, kFp32, signatures::kUnary},
    {"Gelu", Make<class FloatFunction>, kFp64, signatures::kUnary},
    {"Gemm", Make<class Gemm>, kFloats, signatures::kGemm},
    {"GlobalAveragePool", Make<Global<class ReduceMean>>, kFloats, signatures::kUnary},
    {"GlobalMaxPool", Make<Global<class ReduceMax>>, kFloats, signatures::kUnary},
    {"Greater", Make<class Greater>, kNumbers, signatures::kBinary},
    {"GreaterOrEqual", Make<class GreaterOrEqual>, kNumbers, signatures::kBinary},
    {"GridSample", Make<class GridSample>, kFloats, signatures::kGridSample},
    {"GroupNormalization", Make<ChannelsFirst<class GroupNormalization>>, kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"HardSigmoid", Make<class HardSigmoid>, kFp32, signatures::kUnary},
    {"HardSigmoid", Make<class FloatFunction>, kFp64, signatures::kUnary},
    {"HardSwish", Make<class HardSwish>, kFp32, signatures::kUnary},
    {"HardSwish", Make<class FloatFunction>, kFp64, signatures::kUnary},
    {"Identity", Make<class Identity>, kAnyType, signatures::kUnary},
    {"If", Make<class If>, kBools, signatures::kIf, kMany},
    {"InstanceNormalization", Make<ChannelsFirst<class InstanceNormalization>>, kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"IsNaN", Make<class IsNaN>, kFloats, signatures::kUnary},
    {"LSTM", Make<class LSTM>, kFloats, signatures::kLstm, 3},
    {"LayerNormalization", Make<class LayerNormalization>, kFp32, signatures::kLayerNormalization,
     3},
    {"LeakyRelu", Make<class LeakyRelu>, kFp32, signatures::kUnary},
    {"LeakyRelu", Make<class FloatFunction>, kFp64, signatures::kUnary},
    {"Less", Make<class Less>, kNumbers, signatures::kBinary},
    {"LessOrEqual", Make<class LessOrEqual>, kNumbers, signatures::kBinary},
    {"LinearAttention", Make<class LinearAttention>, kFp32, signatures::kLinearAttention, 2},
    {"Log", Make<class Log>, kFloats, signatures::kUnary},
    {"LogSoftmax", Make<class LogSoftmax>, kFloats, signatures::kUnary},
    {"Loop", Make<class Loop>, kIndices, signatures::kLoop, kMany},
    {"LpPool", Make<ChannelsFirst<class LpPool>>, kFloats, signatures::kUnary},
    {"MatMul", Make<class MatMul>, kWideNumbers, signatures::kBinary},
    {"MatMulInteger", Make<class MatMulInteger>, kInt8Types, signatures::kMatMulInteger},
    {"Max", Make<class Max>, kNumbers, signatures::kVariadic},
    {"MaxPool", Make<ChannelsFirst<class MaxPool>>, kPoolable, signatures::kUnary, 2},
    {"MelWeightMatrix", Make<class MelWeightMatrix>, kIndices, signatures::kMelWeightMatrix},
    {"Min", Make<class Min>, kNumbers, signatures::kVariadic},
    {"Mish", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Mod", Make<class Mod>, kNumbers, signatures::kBinary},
    {"Mul", Make<class Mul>, kNumbers, signatures::kBinary},
    {"Neg", Make<class Neg>, kSigned, signatures::kUnary},
    {"NonMaxSuppression", Make<class NonMaxSuppression>, kFp32, signatures::kNonMaxSuppression},
    {"NonZero", Make<class NonZero>, kComputable, signatures::kUnary},
    {"Not", Make<class Not>, kBools, signatures::kUnary},
    {"Or", Make<class Or>, kBools, signatures::kBinary},
    {"PRelu", Make<class PRelu>, kFloats, signatures::kBinary},
    {"Pad", Make<class Pad>, kAnyType, signatures::kPad},
    {"Pow", Make<class Pow>, kWideNumbers, signatures::kPow},
    {"QuantizeLinear", Make<class QuantizeLinear>, kFp32, signatures::kQuantizeLinear},
    {"RNN", Make<class RNN>, kFloats, signatures::kRnnOrGru, 2},
    {"RandomNormalLike", Make<class RandomLike>, kAnyType, signatures::kUnary},
    {"RandomUniformLike", Make<class RandomLike>, kAnyType, signatures::kUnary},
    {"Range", Make<class Range>, kWideNumbers, signatures::kRange},
    {"Reciprocal", Make<class Reciprocal>, kFloats, signatures::kUnary},
    {"ReduceL2", Make<class ReduceL2>, kWideNumbers, signatures::kDataAndAxes},
    {"ReduceMax", Make<class ReduceMax>, kWideNumbers | kInt8Types | kBools,
     signatures::kDataAndAxes},
    {"ReduceMean", Make<class ReduceMean>, kWideNumbers, signatures::kDataAndAxes},
    {"ReduceMin", Make<class ReduceMin>, kWideNumbers | kInt8Types | kBools,
     signatures::kDataAndAxes},
    {"ReduceProd", Make<class ReduceProd>, kWideNumbers, signatures::kDataAndAxes},
    {"ReduceSum", Make<class ReduceSum>, kWideNumbers, signatures::kDataAndAxes},
    {"Relu", Make<class Relu>, kSigned, signatures::kUnary},
    {"Reshape", Make<class Reshape>, kAnyType, signatures::kDataAndShape},
    {"Resize", Make<class Resize>, kAnyType, signatures::kResize},
    {"RoiAlign", Make<class RoiAlign>, kFp32, signatures::kRoiAlign},
    {"Round", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"ScatterElements", Make<class ScatterElements>, kComputable, signatures::kScatter},
    {"ScatterND", Make<class ScatterND>, kComputable, signatures::kScatter},
    {"Selu", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Shape", Make<class ShapeOf>, kAnyType, signatures::kUnary},
    {"Shrink", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Sigmoid", Make<class Sigmoid>, kFloats, signatures::kUnary},
    {"Sign", Make<class Sign>, kNumbers, signatures::kUnary},
    {"Sin", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Sinh", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Size", Make<class SizeOf>, kAnyType, signatures::kUnary},
    {"Slice", Make<class Slice>, kAnyType, signatures::kSlice},
    {"Softmax", Make<class Softmax>, kFloats, signatures::kUnary},
    {"Softplus", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Softsign", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Split", Make<class Split>, kAnyType, signatures::kSplit, kMany},
    {"Sqrt", Make<class Sqrt>, kFloats, signatures::kUnary},
    {"Squeeze", Make<class Squeeze>, kAnyType, signatures::kDataAndAxes},
    {"Sub", Make<class Sub>, kNumbers, signatures::kBinary},
    {"Swish", Make<class Swish>, kFp32, signatures::kUnary},
    {"Swish", Make<class FloatFunction>, kFp64, signatures::kUnary},
    {"Tan", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Tanh", Make<class Tanh>, kFloats, signatures::kUnary},
    {"ThresholdedRelu", Make<class FloatFunction>, kFloats, signatures::kUnary},
    {"Tile", Make<class Tile>, kAnyType, signatures::kTile},
    {"TopK", Make<class TopK>, kWideNumbers, signatures::kTopK, 2},
    {"Transpose", Make<class Transpose>, kAnyType, signatures::kUnary},
    {"Unique", Make<class Unique>, kComputable, signatures::kUnary, 4},
    {"Unsqueeze", Make<class Unsqueeze>, kAnyType, signatures::kDataAndAxes},
    {"Where", Make<class Where>, kComputable, signatures::kWhere},
    {"Xor", Make<class Xor>, kBools, signatures::kBinary},
    {"ai.ragtime.ToSequence", Make<class ToSequence>, kAnyType, signatures::kToSequence},
    {"ai.ragtime.ToSequenceLike", Make<class ToSequenceLike>, kAnyType,
     signatures::kToSequenceLike},
    {"ai.ragtime.UnpackSequence", Make<class UnpackSequence>, kAnyType, signatures::kUnary, 2},
    {"ragtime.Attention", Make<class FusedAttention>, kFp32, signatures::kFusedAttention},
    {"ragtime.AveragePool", Make<class AveragePool>, kFloats, signatures::kUnary},
    {"ragtime.BatchNormalization", Make<class BatchNormalization>, kFloats,
     signatures::kBatchNormalization},
    {"ragtime.BfloatConv", Make<class BfloatConv>, kFp32, signatures::kFusedFloat},
    {"ragtime.BfloatLinear", Make<class BfloatConv>, kFp32, signatures::kFusedFloat},
    {"ragtime.BinaryConv",
     Make<class BinaryConv>,
     {DType::kFloat32, DType::kUint64},
     signatures::kBinaryConv},
    {"ragtime.ByteArithmetic", Make<class ByteArithmetic>, kInt8Types, signatures::kInt8Arithmetic},
    {"ragtime.Conv", Make<class Conv>, kFp32, signatures::kFusedFloat},
    {"ragtime.ConvTranspose", Make<class ConvTranspose>, kFp32, signatures::kFusedFloat},
    {"ragtime.Download", Make<class Identity>, kFp32, signatures::kUnary},
    {"ragtime.FitMask", Make<class FitMask>, kFloats, signatures::kDataAndShape},
    {"ragtime.GroupNormalization", Make<class GroupNormalization>, kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"ragtime.InstanceNormalization", Make<class InstanceNormalization>, kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"ragtime.IntegerConv", Make<class IntegerConv>, kInt8Types, signatures::kFusedInt8},
    {"ragtime.IntegerLinear", Make<class IntegerConv>, kInt8Types, signatures::kFusedInt8},
    {"ragtime.InvertedResidual", Make<class InvertedResidual>, kFp32,
     signatures::kInvertedResidual},
    {"ragtime.KeysInRange", Make<class KeysInRange>, kIndices, signatures::kDataAndShape},
    {"ragtime.Linear", Make<class Linear>, kFp32, signatures::kFusedFloat},
    {"ragtime.LpPool", Make<class LpPool>, kFloats, signatures::kUnary},
    {"ragtime.MaxPool", Make<class MaxPool>, kPoolable, signatures::kUnary, 2},
    {"ragtime.LookupTable", Make<class LookupTable>, kInt8Types, signatures::kUnary},
    {"ragtime.Upload", Make<class Identity>, kFp32, signatures::kUnary},
    {"ragtime.WinogradConv", Make<class WinogradConv>, kFp32, signatures::kFusedFloat},
};

}  // namespace ops

namespace {

// The type of the first input that the signature marks kT. It is undefined if that input is absent.
DType TypeOfT(signatures::Signature signature, ValueInfos in) {
  const auto is_t = [](const signatures::Input& input) { return !input.types.has_value(); };
  return in[std::ranges::find_if(signature, is_t) - signature.begin()].dtype;
}

absl::Status CheckInputs(signatures::Signature signature, ValueInfos in, DType t) {
  if (!signature.back().repeats && in.size() > signature.size()) {
    return Invalid("it has {} inputs, but takes at most {}", in.size(), signature.size());
  }
  for (size_t i = 0; i < std::max(in.size(), signature.size()); ++i) {
    const signatures::Input& expected = i < signature.size() ? signature[i] : signature.back();
    if (!in[i].present()) {
      if (expected.required) return Invalid("input {} is missing", i);
      continue;
    }
    const TypeSet types = expected.types.value_or(TypeSet{t});
    if (!types.Has(in[i].dtype)) {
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
    t = TypeOfT(kernel.inputs, infos);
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

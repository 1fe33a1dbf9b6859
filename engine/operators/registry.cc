#include "engine/operators/registry.h"

#include <algorithm>
#include <cctype>

#include "base/status.h"
#include "engine/operators/node_reader.h"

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
  Device device = Device::kCpu;
};

constexpr TypeSet kFp32 = {DType::kFloat32};
constexpr TypeSet kPoolable = kFloats | kBytes;
constexpr TypeSet kCodes = kBytes | TypeSet{DType::kInt16, DType::kUint16, DType::kInt32};
constexpr int kMany = Fact::kMaxList;

}  // namespace

constexpr Kernel kKernels[] = {
    {"Abs", Make<class Abs>, kSigned, "T"},
    {"Add", Make<class Add>, kNumbers, "TT"},
    {"And", Make<class And>, kBools, "TT"},
    {"ArgMax", Make<class ArgMax>, kNumbers, "T"},
    {"ArgMin", Make<class ArgMin>, kNumbers, "T"},
    {"AveragePool", Make<ChannelsFirst<class AveragePool>>, kFloats, "T"},
    {"BatchNormalization", Make<ChannelsFirst<class BatchNormalization>>, kFloats, "TWWWW"},
    {"Cast", Make<class Cast>, kAnyType, "T"},
    {"CastLike", Make<class Cast>, kAnyType, "TA"},
    {"Clip", Make<class Clip>, kNumbers, "Ttt"},
    {"Concat", Make<class Concat>, kAnyType, "T*"},
    {"ConstantOfShape", Make<class ConstantOfShape>, kIndices, "T"},
    {"Conv", Make<ChannelsFirst<class Conv>>, kFp32, "TTt"},
    {"ConvTranspose", Make<ChannelsFirst<class ConvTranspose>>, kFp32, "TTt"},
    {"CumSum", Make<class CumSum>, kWideNumbers, "TI"},
    {"DequantizeLinear", Make<class DequantizeLinear>, kCodes, "TFa"},
    {"Div", Make<class Div>, kNumbers, "TT"},
    {"Dropout", Make<class Dropout>, kAnyType, "Tab", 2},
    {"DynamicQuantizeLinear", Make<class DynamicQuantizeLinear>, kFp32, "T", 3},
    {"Equal", Make<class Equal>, kComputable, "TT"},
    {"Erf", Make<class Erf>, kFloats, "T"},
    {"Exp", Make<class Exp>, kFloats, "T"},
    {"Expand", Make<class Expand>, kAnyType, "TI"},
    {"Flatten", Make<class Flatten>, kAnyType, "T"},
    {"GRU", Make<class GRU>, kFloats, "TTTtit", 2},
    {"Gather", Make<class Gather>, kAnyType, "TI"},
    {"GatherElements", Make<class GatherElements>, kAnyType, "TI"},
    {"GatherND", Make<class GatherND>, kAnyType, "TI"},
    {"Gelu", Make<class Gelu>, kFp32, "T"},
    {"Gemm", Make<class Gemm>, kFloats, "TTt"},
    {"GlobalAveragePool", Make<Global<class ReduceMean>>, kFloats, "T"},
    {"GlobalMaxPool", Make<Global<class ReduceMax>>, kFloats, "T"},
    {"Greater", Make<class Greater>, kNumbers, "TT"},
    {"GreaterOrEqual", Make<class GreaterOrEqual>, kNumbers, "TT"},
    {"GroupNormalization", Make<ChannelsFirst<class GroupNormalization>>, kFloats, "TTT"},
    {"HardSigmoid", Make<class HardSigmoid>, kFp32, "T"},
    {"HardSwish", Make<class HardSwish>, kFp32, "T"},
    {"Identity", Make<class Identity>, kAnyType, "T"},
    {"InstanceNormalization", Make<ChannelsFirst<class InstanceNormalization>>, kFloats, "TTT"},
    {"IsNaN", Make<class IsNaN>, kFloats, "T"},
    {"LSTM", Make<class LSTM>, kFloats, "TTTtittt", 3},
    {"LayerNormalization", Make<class LayerNormalization>, kFp32, "TTt", 3},
    {"LeakyRelu", Make<class LeakyRelu>, kFp32, "T"},
    {"Less", Make<class Less>, kNumbers, "TT"},
    {"LessOrEqual", Make<class LessOrEqual>, kNumbers, "TT"},
    {"Log", Make<class Log>, kFloats, "T"},
    {"LogSoftmax", Make<class LogSoftmax>, kFloats, "T"},
    {"MatMul", Make<class MatMul>, kFloats, "TT"},
    {"MatMulInteger", Make<class MatMulInteger>, kBytes, "TOoo"},
    {"Max", Make<class Max>, kNumbers, "T*"},
    {"MaxPool", Make<ChannelsFirst<class MaxPool>>, kPoolable, "T", 2},
    {"Min", Make<class Min>, kNumbers, "T*"},
    {"Mul", Make<class Mul>, kNumbers, "TT"},
    {"Neg", Make<class Neg>, kSigned, "T"},
    {"NonZero", Make<class NonZero>, kComputable, "T"},
    {"Not", Make<class Not>, kBools, "T"},
    {"Or", Make<class Or>, kBools, "TT"},
    {"PRelu", Make<class PRelu>, kFloats, "TT"},
    {"Pad", Make<class Pad>, kAnyType, "Titi"},
    {"Pow", Make<class Pow>, kWideNumbers, "TW"},
    {"QuantizeLinear", Make<class QuantizeLinear>, kFp32, "TTa"},
    {"RNN", Make<class RNN>, kFloats, "TTTtit", 2},
    {"Range", Make<class Range>, kWideNumbers, "TTT"},
    {"Reciprocal", Make<class Reciprocal>, kFloats, "T"},
    {"ReduceL2", Make<class ReduceL2>, kWideNumbers, "Ti"},
    {"ReduceMax", Make<class ReduceMax>, kWideNumbers, "Ti"},
    {"ReduceMean", Make<class ReduceMean>, kWideNumbers, "Ti"},
    {"ReduceMin", Make<class ReduceMin>, kWideNumbers, "Ti"},
    {"ReduceProd", Make<class ReduceProd>, kWideNumbers, "Ti"},
    {"ReduceSum", Make<class ReduceSum>, kWideNumbers, "Ti"},
    {"Relu", Make<class Relu>, kSigned, "T"},
    {"Reshape", Make<class Reshape>, kAnyType, "TI"},
    {"Resize", Make<class Resize>, kAnyType, "Twwi"},
    {"ScatterElements", Make<class ScatterElements>, kComputable, "TIT"},
    {"Shape", Make<class ShapeOf>, kAnyType, "T"},
    {"Sigmoid", Make<class Sigmoid>, kFloats, "T"},
    {"Sign", Make<class Sign>, kNumbers, "T"},
    {"Size", Make<class SizeOf>, kAnyType, "T"},
    {"Slice", Make<class Slice>, kAnyType, "Tiiii"},
    {"Softmax", Make<class Softmax>, kFloats, "T"},
    {"Split", Make<class Split>, kAnyType, "Ti", kMany},
    {"Sqrt", Make<class Sqrt>, kFloats, "T"},
    {"Squeeze", Make<class Squeeze>, kAnyType, "Ti"},
    {"Sub", Make<class Sub>, kNumbers, "TT"},
    {"Swish", Make<class Swish>, kFp32, "T"},
    {"Tanh", Make<class Tanh>, kFloats, "T"},
    {"TopK", Make<class TopK>, kWideNumbers, "Ti", 2},
    {"Transpose", Make<class Transpose>, kAnyType, "T"},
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
    {"ragtime.ByteArithmetic", Make<class ByteArithmetic>, kBytes, "TO"},
    {"ragtime.Conv", Make<class Conv>, kFp32, "TTttt"},
    {"ragtime.ConvTranspose", Make<class ConvTranspose>, kFp32, "TTttt"},
    {"ragtime.GroupNormalization", Make<class GroupNormalization>, kFloats, "TTT"},
    {"ragtime.InstanceNormalization", Make<class InstanceNormalization>, kFloats, "TTT"},
    {"ragtime.IntegerConv", Make<class IntegerConv>, kBytes, "TOffffsfooa"},
    {"ragtime.IntegerLinear", Make<class IntegerConv>, kBytes, "TOffffsfooa"},
    {"ragtime.Linear", Make<class Linear>, kFp32, "TTttt"},
    {"ragtime.MaxPool", Make<class MaxPool>, kPoolable, "T", 2},
    {"ragtime.Recode", Make<class Recode>, kBytes, "T"},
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
      return kBytes;
    case 'S':
      return {DType::kInt32};
    case 'W':
      return kWideNumbers;
    default:
      return kAnyType;
  }
}

absl::Status CheckInputs(std::string_view letters, Facts in, DType t) {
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

absl::StatusOr<std::unique_ptr<Operator>> MakeOperator(const Graph& graph, const Node& node,
                                                       const Target& target) {
  const FactList facts = graph.InputFacts(node);
  DType t = DType::kUndefined;
  TypeSet offered = {};
  for (const ops::Kernel& kernel : ops::kKernels) {
    if (kernel.op != node.op || kernel.device != target.device) continue;
    t = Facts(facts)[kernel.inputs.find('T')].dtype;
    RAGTIME_RETURN_IF_ERROR(CheckInputs(kernel.inputs, facts, t));
    offered = offered | kernel.types;
    if (!kernel.types.Has(t)) continue;
    if (node.outputs.empty() || std::ssize(node.outputs) > kernel.most_outputs) {
      return Invalid("it cannot have {} outputs", node.outputs.size());
    }
    NodeReader reader(graph, node, target.isa);
    std::unique_ptr<Operator> op = kernel.make(reader);
    RAGTIME_RETURN_IF_ERROR(reader.Finish());
    return op;
  }
  return Unsupported("it is supported for {}, but not for {}", offered.ToString(), DTypeName(t));
}

}  // namespace ragtime

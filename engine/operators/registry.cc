// The table of operators. Each row names a factory function, which the operator's own source file
// defines. To find that file, go to the function's definition, or search for its name:
//   git grep -w MakeAbs

#include "engine/operators/registry.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/node_reader.h"
#include "engine/framework/plugins.h"
#include "engine/operators/opencl/device_registry.h"
#include "engine/operators/signatures.h"

namespace ragtime {
namespace ops {

using Factory = std::unique_ptr<Operator>(NodeReader&);

// Declares the factory function `name`, and gives its address. Declaring it in its row spares every
// operator a header, and this file a second list.
#define FACTORY(name)                                      \
  [] {                                                     \
    Factory name; /* NOLINT(bugprone-macro-parentheses) */ \
    return &(name);                                        \
  }()

namespace {

// An operator has several rows if different classes compute it for different types.
struct Kernel {
  std::string_view op;
  Factory* make;
  TypeSet types;  // The types that the signature's T may be.
  signatures::Signature inputs;
  int most_outputs = 1;
};

using signatures::kFp32;
constexpr TypeSet kFp64 = {DType::kFloat64};
constexpr TypeSet kUint64 = {DType::kUint64};
constexpr TypeSet kPoolable = kFloats | kInt8Types;
constexpr TypeSet kQuantizedTypes =
    kInt8Types | TypeSet{DType::kInt16, DType::kUint16, DType::kInt32};
constexpr int kMany = ValueInfo::kMaxList;

}  // namespace

constexpr Kernel kKernels[] = {
    {"Abs", FACTORY(MakeAbs), kSigned, signatures::kUnary},
    {"Acos", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Acosh", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Add", FACTORY(MakeAdd), kNumbers, signatures::kBinary},
    {"And", FACTORY(MakeAnd), kBools, signatures::kBinary},
    {"ArgMax", FACTORY(MakeArgMax), kNumbers, signatures::kUnary},
    {"ArgMin", FACTORY(MakeArgMin), kNumbers, signatures::kUnary},
    {"Asin", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Asinh", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Atan", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Atanh", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"AveragePool", FACTORY(MakeNchwAveragePool), kFloats, signatures::kUnary},
    {"BatchNormalization", FACTORY(MakeNchwBatchNormalization), kFloats,
     signatures::kBatchNormalization},
    {"BitCast", FACTORY(MakeBitCast), kAnyType, signatures::kUnary},
    {"BitShift", FACTORY(MakeBitShift), kIntegers, signatures::kBinary},
    {"BitwiseAnd", FACTORY(MakeBitwiseAnd), kIntegers, signatures::kBinary},
    {"BitwiseNot", FACTORY(MakeBitwiseNot), kIntegers, signatures::kUnary},
    {"BitwiseOr", FACTORY(MakeBitwiseOr), kIntegers, signatures::kBinary},
    {"BitwiseXor", FACTORY(MakeBitwiseXor), kIntegers, signatures::kBinary},
    {"Cast", FACTORY(MakeCast), kAnyType | kSmallTypes, signatures::kUnary},
    {"Ceil", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Celu", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Clip", FACTORY(MakeClip), kNumbers, signatures::kClip},
    {"Col2Im", FACTORY(MakeCol2Im), kFloats, signatures::kCol2Im},
    {"Concat", FACTORY(MakeConcat), kCopyable, signatures::kVariadic},
    {"ConstantOfShape", FACTORY(MakeConstantOfShape), kIndices, signatures::kUnary},
    {"Conv", FACTORY(MakeNchwConv), kFp32, signatures::kConv},
    {"Conv", FACTORY(MakeDoubleConv), kFp64, signatures::kConv},
    {"ConvTranspose", FACTORY(MakeNchwConvTranspose), kFp32, signatures::kConv},
    {"ConvTranspose", FACTORY(MakeDoubleConv), kFp64, signatures::kConv},
    {"Cos", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Cosh", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"CumProd", FACTORY(MakeCumSum), kWideNumbers, signatures::kCumulative},
    {"CumSum", FACTORY(MakeCumSum), kWideNumbers, signatures::kCumulative},
    {"DFT", FACTORY(MakeDFT), kFloats, signatures::kDft},
    {"DequantizeLinear", FACTORY(MakeDequantizeLinear), kQuantizedTypes | kSmallTypes,
     signatures::kDequantizeLinear},
    {"Det", FACTORY(MakeDet), kFloats, signatures::kUnary},
    {"Div", FACTORY(MakeDiv), kNumbers, signatures::kBinary},
    {"Dropout", FACTORY(MakeDropout), kAnyType, signatures::kDropout, 2},
    {"DynamicQuantizeLinear", FACTORY(MakeDynamicQuantizeLinear), kFp32, signatures::kUnary, 3},
    {"Elu", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Equal", FACTORY(MakeEqual), kComputable, signatures::kBinary},
    {"Equal", FACTORY(MakeEqualStrings), kStrings, signatures::kBinary},
    {"Erf", FACTORY(MakeErf), kFloats, signatures::kUnary},
    {"Exp", FACTORY(MakeExp), kFloats, signatures::kUnary},
    {"Expand", FACTORY(MakeExpand), kCopyable, signatures::kDataAndShape},
    {"Expm1", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Flatten", FACTORY(MakeFlatten), kCopyable, signatures::kUnary},
    {"Floor", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"GRU", FACTORY(MakeGRU), kFloats, signatures::kRnnOrGru, 2},
    {"Gather", FACTORY(MakeGather), kCopyable, signatures::kDataAndIndices},
    {"GatherElements", FACTORY(MakeGatherElements), kCopyable, signatures::kDataAndIndices},
    {"GatherND", FACTORY(MakeGatherND), kCopyable, signatures::kDataAndIndices},
    {"Gelu", FACTORY(MakeGelu), kFp32, signatures::kUnary},
    {"Gelu", FACTORY(MakeFloatFunction), kFp64, signatures::kUnary},
    {"Gemm", FACTORY(MakeGemm), kFloats, signatures::kGemm},
    {"GlobalAveragePool", FACTORY(MakeGlobalAveragePool), kFloats, signatures::kUnary},
    {"GlobalMaxPool", FACTORY(MakeGlobalMaxPool), kFloats, signatures::kUnary},
    {"Greater", FACTORY(MakeGreater), kNumbers, signatures::kBinary},
    {"GreaterOrEqual", FACTORY(MakeGreaterOrEqual), kNumbers, signatures::kBinary},
    {"GridSample", FACTORY(MakeGridSample), kFloats, signatures::kGridSample},
    {"GroupNormalization", FACTORY(MakeNchwGroupNormalization), kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"HardSigmoid", FACTORY(MakeHardSigmoid), kFp32, signatures::kUnary},
    {"HardSigmoid", FACTORY(MakeFloatFunction), kFp64, signatures::kUnary},
    {"HardSwish", FACTORY(MakeHardSwish), kFp32, signatures::kUnary},
    {"HardSwish", FACTORY(MakeFloatFunction), kFp64, signatures::kUnary},
    {"Identity", FACTORY(MakeIdentity), kCopyable, signatures::kUnary},
    {"If", FACTORY(MakeIf), kBools, signatures::kIf, kMany},
    {"InstanceNormalization", FACTORY(MakeNchwInstanceNormalization), kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"IsNaN", FACTORY(MakeIsNaN), kFloats, signatures::kUnary},
    {"LSTM", FACTORY(MakeLSTM), kFloats, signatures::kLstm, 3},
    {"LayerNormalization", FACTORY(MakeLayerNormalization), kFloats,
     signatures::kLayerNormalization, 3},
    {"LeakyRelu", FACTORY(MakeLeakyRelu), kFp32, signatures::kUnary},
    {"LeakyRelu", FACTORY(MakeFloatFunction), kFp64, signatures::kUnary},
    {"Less", FACTORY(MakeLess), kNumbers, signatures::kBinary},
    {"LessOrEqual", FACTORY(MakeLessOrEqual), kNumbers, signatures::kBinary},
    {"LinearAttention", FACTORY(MakeLinearAttention), kFp32, signatures::kLinearAttention, 3},
    {"Log", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Log1p", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"LogCumSumExp", FACTORY(MakeLogCumSumExp), kFloats, signatures::kUnary},
    {"LogSoftmax", FACTORY(MakeLogSoftmax), kFloats, signatures::kUnary},
    {"Loop", FACTORY(MakeLoop), kIndices, signatures::kLoop, kMany},
    {"LpPool", FACTORY(MakeNchwLpPool), kFloats, signatures::kUnary},
    {"MatMul", FACTORY(MakeMatMul), kWideNumbers, signatures::kBinary},
    {"MatMulInteger", FACTORY(MakeMatMulInteger), kInt8Types, signatures::kMatMulInteger},
    {"Max", FACTORY(MakeMax), kNumbers, signatures::kVariadic},
    {"MaxPool", FACTORY(MakeNchwMaxPool), kPoolable, signatures::kUnary, 2},
    {"MelWeightMatrix", FACTORY(MakeMelWeightMatrix), kIndices, signatures::kMelWeightMatrix},
    {"Min", FACTORY(MakeMin), kNumbers, signatures::kVariadic},
    {"Mish", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Mod", FACTORY(MakeMod), kNumbers, signatures::kBinary},
    {"Mul", FACTORY(MakeMul), kNumbers, signatures::kBinary},
    {"Neg", FACTORY(MakeNeg), kSigned, signatures::kUnary},
    {"NonMaxSuppression", FACTORY(MakeNonMaxSuppression), kFp32, signatures::kNonMaxSuppression},
    {"NonZero", FACTORY(MakeNonZero), kComputable, signatures::kUnary},
    {"Not", FACTORY(MakeNot), kBools, signatures::kUnary},
    {"Or", FACTORY(MakeOr), kBools, signatures::kBinary},
    {"PRelu", FACTORY(MakePRelu), kFloats, signatures::kBinary},
    {"Pack", FACTORY(MakePack), signatures::kUint8, signatures::kUnary},
    {"Pad", FACTORY(MakePad), kAnyType, signatures::kPad},
    {"Pow", FACTORY(MakePow), kWideNumbers, signatures::kPow},
    {"QuantizeLinear", FACTORY(MakeQuantizeLinear), kFp32, signatures::kQuantizeLinear},
    {"RNN", FACTORY(MakeRNN), kFloats, signatures::kRnnOrGru, 2},
    {"RandomNormalLike", FACTORY(MakeRandomLike), kAnyType, signatures::kUnary},
    {"RandomUniformLike", FACTORY(MakeRandomLike), kAnyType, signatures::kUnary},
    {"Range", FACTORY(MakeRange), kWideNumbers, signatures::kRange},
    {"Reciprocal", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"ReduceL2", FACTORY(MakeReduceL2), kWideNumbers, signatures::kDataAndAxes},
    {"ReduceMax", FACTORY(MakeReduceMax), kWideNumbers | kInt8Types | kBools,
     signatures::kDataAndAxes},
    {"ReduceMean", FACTORY(MakeReduceMean), kWideNumbers, signatures::kDataAndAxes},
    {"ReduceMin", FACTORY(MakeReduceMin), kWideNumbers | kInt8Types | kBools,
     signatures::kDataAndAxes},
    {"ReduceProd", FACTORY(MakeReduceProd), kWideNumbers, signatures::kDataAndAxes},
    {"ReduceSum", FACTORY(MakeReduceSum), kWideNumbers, signatures::kDataAndAxes},
    {"RegexFullMatch", FACTORY(MakeRegexFullMatch), kStrings, signatures::kUnary},
    {"Relu", FACTORY(MakeRelu), kSigned, signatures::kUnary},
    {"Reshape", FACTORY(MakeReshape), kCopyable, signatures::kDataAndShape},
    {"Resize", FACTORY(MakeResize), kAnyType, signatures::kResize},
    {"RoiAlign", FACTORY(MakeRoiAlign), kFp32, signatures::kRoiAlign},
    {"Round", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"ScatterElements", FACTORY(MakeScatterElements), kComputable, signatures::kScatter},
    {"ScatterND", FACTORY(MakeScatterND), kComputable, signatures::kScatter},
    {"Selu", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Shape", FACTORY(MakeShapeOf), kCopyable, signatures::kUnary},
    {"Shrink", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Sigmoid", FACTORY(MakeSigmoid), kFloats, signatures::kUnary},
    {"Sign", FACTORY(MakeSign), kNumbers, signatures::kUnary},
    {"Sin", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Sinh", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Size", FACTORY(MakeSizeOf), kCopyable, signatures::kUnary},
    {"Slice", FACTORY(MakeSlice), kCopyable, signatures::kSlice},
    {"Softmax", FACTORY(MakeSoftmax), kFloats, signatures::kUnary},
    {"Softplus", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Softsign", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Split", FACTORY(MakeSplit), kCopyable, signatures::kSplit, kMany},
    {"Sqrt", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Squeeze", FACTORY(MakeSqueeze), kCopyable, signatures::kDataAndAxes},
    {"StringConcat", FACTORY(MakeStringConcat), kStrings, signatures::kBinary},
    {"StringNormalizer", FACTORY(MakeStringNormalizer), kStrings, signatures::kUnary},
    {"StringSplit", FACTORY(MakeStringSplit), kStrings, signatures::kUnary, 2},
    {"Sub", FACTORY(MakeSub), kNumbers, signatures::kBinary},
    {"Swish", FACTORY(MakeSwish), kFp32, signatures::kUnary},
    {"Swish", FACTORY(MakeFloatFunction), kFp64, signatures::kUnary},
    {"Tan", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Tanh", FACTORY(MakeTanh), kFloats, signatures::kUnary},
    {"ThresholdedRelu", FACTORY(MakeFloatFunction), kFloats, signatures::kUnary},
    {"Tile", FACTORY(MakeTile), kCopyable, signatures::kTile},
    {"TopK", FACTORY(MakeTopK), kWideNumbers | kUint64, signatures::kTopK, 2},
    {"Transpose", FACTORY(MakeTranspose), kCopyable, signatures::kUnary},
    {"Unique", FACTORY(MakeUnique), kComputable, signatures::kUnary, 4},
    {"Unpack", FACTORY(MakeUnpack), {DType::kUint8, DType::kUint32}, signatures::kDataAndShape},
    {"Unsqueeze", FACTORY(MakeUnsqueeze), kCopyable, signatures::kDataAndAxes},
    {"Where", FACTORY(MakeWhere), kCopyable, signatures::kWhere},
    {"Xor", FACTORY(MakeXor), kBools, signatures::kBinary},
    {"ai.onnx.preview.training.Gradient", FACTORY(MakeGradient), kFloats, signatures::kGradient,
     kMany},
    {"com.microsoft.GatherBlockQuantized", FACTORY(MakeBlockGather), signatures::kUint8,
     signatures::kGatherBlockQuantized},
    {"com.microsoft.Tokenizer", FACTORY(MakeTokenizer), kStrings, signatures::kUnary},
    {"ai.ragtime.ToSequence", FACTORY(MakeToSequence), kAnyType, signatures::kToSequence},
    {"ai.ragtime.ToSequenceLike", FACTORY(MakeToSequenceLike), kAnyType,
     signatures::kToSequenceLike},
    {"ai.ragtime.UnpackSequence", FACTORY(MakeUnpackSequence), kAnyType, signatures::kUnary, 2},
    {"ragtime.Attention", FACTORY(MakeFusedAttention), kFp32, signatures::kFusedAttention},
    {"ragtime.AveragePool", FACTORY(MakeAveragePool), kFloats, signatures::kUnary},
    {"ragtime.AveragePoolGradient", FACTORY(MakeAveragePoolGradient), kFloats, signatures::kBinary},
    {"ragtime.BatchNormalization", FACTORY(MakeBatchNormalization), kFloats,
     signatures::kBatchNormalization},
    {"ragtime.BfloatConv", FACTORY(MakeBfloatConv), kFp32, signatures::kFusedFloat},
    {"ragtime.BfloatLinear", FACTORY(MakeBfloatLinear), kFp32, signatures::kFusedFloat},
    {"ragtime.BinaryConv",
     FACTORY(MakeBinaryConv),
     {DType::kFloat32, DType::kUint64},
     signatures::kBinaryConv},
    {"ragtime.BlockLinear", FACTORY(MakeLinear), kFp32, signatures::kBlockLinear},
    {"ragtime.BlockQuantizedLinear", FACTORY(MakeLinear), kFp32, signatures::kFusedFloat},
    {"ragtime.ByteArithmetic", FACTORY(MakeByteArithmetic), kInt8Types,
     signatures::kInt8Arithmetic},
    {"ragtime.CachedAttention", FACTORY(MakeCachedAttention), kFp32, signatures::kCachedAttention},
    {"ragtime.Call", FACTORY(MakeCall), kSendable, signatures::kCall, kMany},
    {"ragtime.ChooseElement", FACTORY(MakeChooseElement), kFloats, signatures::kDataAndIndices, 3},
    {"ragtime.ChooseTokens", FACTORY(MakeChooseTokens), kFp32, signatures::kUnary},
    {"ragtime.ClipGradient", FACTORY(MakeClipGradient), kFloats, signatures::kVariadic},
    {"ragtime.Conv", FACTORY(MakeConv), kFp32, signatures::kFusedFloat},
    {"ragtime.ConvTranspose", FACTORY(MakeConvTranspose), kFp32, signatures::kFusedFloat},
    {"ragtime.CountNgrams", FACTORY(MakeCountNgrams), {DType::kInt64}, signatures::kCountNgrams},
    {"ragtime.CouplePairs", FACTORY(MakeCouplePairs), kFloats, signatures::kUnary},
    {"ragtime.Densify", FACTORY(MakeDensify), kFp32, signatures::kDensify},
    {"ragtime.Download", FACTORY(MakeIdentity), kFp32, signatures::kUnary},
    {"ragtime.FindKeys", FACTORY(MakeFindKeys), kWideNumbers | kStrings, signatures::kBinary},
    {"ragtime.FitMask", FACTORY(MakeFitMask), kFloats, signatures::kDataAndShape},
    {"ragtime.Forest", FACTORY(MakeForest), kFloats, signatures::kForest},
    {"ragtime.FormatNumbers", FACTORY(MakeFormatNumbers), kWideNumbers | kUnsigned,
     signatures::kUnary},
    {"ragtime.GeluGradient", FACTORY(MakeGeluGradient), kFp32, signatures::kBinary},
    {"ragtime.GroupNormalization", FACTORY(MakeGroupNormalization), kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"ragtime.GroupedProducts", FACTORY(MakeGroupedProducts), kFloats,
     signatures::kGroupedProducts},
    {"ragtime.InstanceNormalization", FACTORY(MakeInstanceNormalization), kFloats,
     signatures::kGroupOrInstanceNormalization},
    {"ragtime.IntegerConv", FACTORY(MakeIntegerConv), kInt8Types, signatures::kFusedInt8},
    {"ragtime.IntegerInvertedResidual", FACTORY(MakeIntegerInvertedResidual), kInt8Types,
     signatures::kIntegerInvertedResidual},
    {"ragtime.IntegerLinear", FACTORY(MakeIntegerLinear), kInt8Types, signatures::kFusedInt8},
    {"ragtime.InvertedResidual", FACTORY(MakeInvertedResidual), kFp32,
     signatures::kInvertedResidual},
    {"ragtime.KeysInRange", FACTORY(MakeKeysInRange), kIndices, signatures::kDataAndShape},
    {"ragtime.LastRows", FACTORY(MakeLastRows), kFp32, signatures::kDataAndShape},
    {"ragtime.Linear", FACTORY(MakeLinear), kFp32, signatures::kFusedFloat},
    {"ragtime.LpPool", FACTORY(MakeLpPool), kFloats, signatures::kUnary},
    {"ragtime.MaxPool", FACTORY(MakeMaxPool), kPoolable, signatures::kUnary, 2},
    {"ragtime.MaxPoolGradient", FACTORY(MakeMaxPoolGradient), kFloats, signatures::kBinary},
    {"ragtime.LookupTable", FACTORY(MakeLookupTable), kInt8Types, signatures::kUnary},
    {"ragtime.NormalizationGradient", FACTORY(MakeNormalizationGradient), kFloats,
     signatures::kBinary},
    {"ragtime.ParseNumbers", FACTORY(MakeParseNumbers), kStrings, signatures::kUnary},
    {"ragtime.Projections", FACTORY(MakeProjections), kFp32, signatures::kProjections, kMany},
    {"ragtime.RecurrentGradient", FACTORY(MakeRecurrentGradient), kFloats,
     signatures::kRecurrentGradient, 3},
    {"ragtime.Require", FACTORY(MakeRequire), kCopyable, signatures::kRequire},
    {"ragtime.RescaleEdges", FACTORY(MakeRescaleEdges), kFloats, signatures::kRescaleEdges},
    {"ragtime.RmsNorm", FACTORY(MakeRmsNorm), kFp32, signatures::kBinary},
    {"ragtime.RowQuantizedConv", FACTORY(MakeRowQuantizedConv), kFp32, signatures::kFusedFloat},
    {"ragtime.RowQuantizedLinear", FACTORY(MakeRowQuantizedLinear), kFp32, signatures::kFusedFloat},
    {"ragtime.SparseLinear", FACTORY(MakeSparseLinear), kFp32, signatures::kSparseLinear},
    {"ragtime.SquaredDistances", FACTORY(MakeSquaredDistances), kFloats, signatures::kBinary},
    {"ragtime.StoreSource", FACTORY(MakeStoreSource), kFp32, signatures::kBinary},
    {"ragtime.SumTo", FACTORY(MakeSumTo), kFloats, signatures::kDataAndShape},
    {"ragtime.ToBuffer", FACTORY(MakeIdentity), kFp32, signatures::kUnary},
    {"ragtime.ToImage", FACTORY(MakeIdentity), kFp32, signatures::kUnary},
    {"ragtime.TracedGRU", FACTORY(MakeGRU), kFloats, signatures::kRnnOrGru, 4},
    {"ragtime.TracedLSTM", FACTORY(MakeLSTM), kFloats, signatures::kLstm, 4},
    {"ragtime.TracedRNN", FACTORY(MakeRNN), kFloats, signatures::kRnnOrGru, 4},
    {"ragtime.Upload", FACTORY(MakeIdentity), kFp32, signatures::kUnary},
    {"ragtime.Variable", FACTORY(MakeIdentity), kFloats, signatures::kUnary},
    {"ragtime.Window", FACTORY(MakeWindow), kBools, signatures::kWindow, kMany},
    {"ragtime.WinogradConv", FACTORY(MakeWinogradConv), kFp32, signatures::kFusedFloat},
};

#undef FACTORY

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
    std::unique_ptr<Operator> op = kernel.make(reader);
    if (node.device == Device::kCpu) return checked(std::move(op));
    RAGTIME_RETURN_IF_ERROR(reader.status());
    return checked(MoveToDevice(std::move(op), node.device, t, reader, target));
  }
  return Unsupported("it is supported for {}, but not for {}", offered.ToString(), DTypeName(t));
}

}  // namespace ragtime

#include "kernels/opencl/program.h"

#include "base/status.h"
#include "program_texts.h"

namespace ragtime::opencl {

std::vector<const char*> Program::Texts() const {
  using namespace texts;  // NOLINT(google-build-using-namespace)
  switch (source) {
    case Source::kAttention:
      return {tables, prelude, attention};
    case Source::kConvert:
      return {prelude, convert};
    case Source::kConvolution:
      return {tables, prelude, operands, activation, window, epilogue, convolution};
    case Source::kDepthwise:
      return {tables, prelude, operands, activation, window, epilogue, depthwise};
    case Source::kGather:
      return {tables, prelude, gather};
    case Source::kLayerNorm:
      return {tables, prelude, group, layer_norm};
    case Source::kMap:
      return {tables, prelude, activation, map};
    case Source::kPool:
      return {tables, prelude, operands, window, pool};
    case Source::kReformat:
      return {tables, prelude, operands, reformat};
    case Source::kSoftmax:
      return {tables, prelude, group, softmax};
    case Source::kSummarize:
      return {tables, prelude, summarize};
  }
  return {};
}

std::string Program::CompilerOptions() const {
  std::string options = "-w " + definitions;
  const auto define = [&](std::string_view name, auto value) {
    options += fmt::format(" -D {}={}", name, static_cast<int>(value));
  };
  define("HALVES", storage == Storage::kHalves);
  define("IMAGES", takes_images);

  using kernels::UnaryFunction;
  define("CLIP", UnaryFunction::kClip);
  define("SIGMOID", UnaryFunction::kSigmoid);
  define("TANH", UnaryFunction::kTanh);
  define("GELU", UnaryFunction::kGelu);
  define("GELU_TANH", UnaryFunction::kGeluTanh);
  define("ERF", UnaryFunction::kErf);
  define("EXP", UnaryFunction::kExp);
  define("PRELU", UnaryFunction::kPRelu);
  define("HARD_SIGMOID", UnaryFunction::kHardSigmoid);
  define("HARD_SWISH", UnaryFunction::kHardSwish);
  define("SWISH", UnaryFunction::kSwish);

  using kernels::BinaryFunction;
  define("ADD", BinaryFunction::kAdd);
  define("SUB", BinaryFunction::kSub);
  define("MUL", BinaryFunction::kMul);
  define("DIV", BinaryFunction::kDiv);
  return options;
}

}  // namespace ragtime::opencl

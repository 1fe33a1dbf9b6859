#include "engine/text/dense_layer.h"

#include "base/files.h"
#include "engine/text/safetensors.h"
#include "kernels/f32/gemm.h"

namespace ragtime::text {
namespace {

namespace fs = std::filesystem;
using kernels::UnaryFunction;

// `spec` names a class, such as "torch.nn.modules.activation.Tanh".
kernels::Activation ReadActivation(JsonValue spec) {
  const std::string path = spec.StringOr("torch.nn.Tanh");
  const std::string name = path.starts_with("torch.") ? path.substr(path.rfind('.') + 1) : "";
  if (name == "Tanh") return {UnaryFunction::kTanh};
  if (name == "Sigmoid") return {UnaryFunction::kSigmoid};
  if (name == "GELU") return {UnaryFunction::kGelu};
  if (name == "ReLU") return {.alpha = 0};
  if (name != "Identity") spec.Expected("PyTorch's Identity, Tanh, ReLU, GELU or Sigmoid");
  return {};
}

}  // namespace

absl::StatusOr<DenseLayer> DenseLayer::Load(const ModelFolder& folder, const fs::path& module,
                                            int64_t inputs, const Target& target) {
  DenseLayer layer;
  layer.isa_ = target.isa;
  layer.inputs_ = inputs;
  bool has_bias = true;
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson(module / "config.json", [&](JsonValue config) {
    config["in_features"].Int(inputs, inputs);
    layer.outputs_ = config["out_features"].Int(1, 1 << 20);
    layer.activation_ = ReadActivation(config["activation_function"]);
    has_bias = config["bias"].BoolOr(true);
    if (config["use_residual"].BoolOr(false)) config["use_residual"].Fail("is not supported");
    for (const char* key : {"module_input_name", "module_output_name"}) {
      const bool is_usual = config[key].StringOr("sentence_embedding") == "sentence_embedding";
      if (!is_usual) config[key].Expected("sentence_embedding");
    }
  }));

  const fs::path path = folder.Find(module / "model.safetensors");
  const std::string quoted = Quoted((module / "model.safetensors").string());
  if (path.empty()) {
    return Invalid(
        "{} is missing. If the layer has a pytorch_model.bin instead, save the model again with a "
        "current sentence-transformers",
        quoted);
  }
  // While it loads, the layer is held as a file, as floats, and packed.
  const int64_t size = kernels::PackedSize(target.isa, inputs, layer.outputs_);
  RAGTIME_ASSIGN_OR_RETURN(Charge charge,
                           Charge::Make(target.weight_budget, 4 * size * sizeof(float)));
  RAGTIME_ASSIGN_OR_RETURN(const std::string file, Within(quoted, ReadFile(path)));
  RAGTIME_ASSIGN_OR_RETURN(
      const std::vector<float> weights,
      Within(quoted, ReadSafetensor(file, "linear.weight", {layer.outputs_, inputs})));
  std::vector<float> bias(layer.outputs_);
  if (has_bias) {
    RAGTIME_ASSIGN_OR_RETURN(bias,
                             Within(quoted, ReadSafetensor(file, "linear.bias", {layer.outputs_})));
  }
  layer.packed_.resize(size);
  const kernels::Matrix<const float> by_output = {weights.data(), layer.outputs_, inputs};
  kernels::Pack(target.isa, by_output.Transposed(), bias.data(), layer.packed_.data());
  RAGTIME_RETURN_IF_ERROR(charge.Resize(size * sizeof(float)));
  layer.charge_ = std::make_shared<const Charge>(std::move(charge));
  return layer;
}

std::vector<float> DenseLayer::Apply(const std::vector<float>& rows) const {
  const int64_t count = std::ssize(rows) / inputs_;
  std::vector<float> results(count * outputs_);
  const kernels::Gemm gemm = {.input = rows.data(),
                              .rows = count,
                              .weights = {isa_, inputs_, outputs_, packed_.data()},
                              .activation = activation_,
                              .output = results.data()};
  gemm.Run(0, gemm.tiles());
  return results;
}

}  // namespace ragtime::text

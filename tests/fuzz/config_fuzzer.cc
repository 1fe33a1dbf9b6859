// Any text as a config.pbtxt: through loading the model that it names, and admitting tensors of the
// shapes that it then shows.

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "base/status.h"
#include "server/api/batch_split.h"
#include "server/repository/config_signature.h"
#include "server/repository/model_config.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {
namespace {

namespace pb = google::protobuf;

bool ParseQuietly(std::string_view text, inference::ModelConfig& config) {
  const pb::LogSilencer silence;
  return pb::TextFormat::ParseFromString(std::string(text), &config);
}

absl::StatusOr<Tensor> Ones(const TensorSpec& spec) {
  Shape shape = spec.shape;
  std::ranges::replace(shape, TensorSpec::kDynamic, 2);
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor tensor,
      Tensor::Allocate(spec.dtype, shape, heap, std::make_shared<MemoryBudget>(1 << 20)));
  std::fill_n(tensor.mutable_data(), tensor.byte_size(), std::byte{1});
  return tensor;
}

absl::Status Serve(std::string_view text) {
  inference::ModelConfig written;
  ParseQuietly(text, written);
  const std::vector<std::string> names = {"double", "lstm", "reshaper", "scaler",
                                          "time_first_lstm"};
  const std::string name =
      std::ranges::count(names, written.name()) > 0 ? written.name() : names[0];
  const std::filesystem::path file = ModelFolder() / (name + ".onnx");
  const ModelSource source = {name, {{1, file}, {3, file}}, ScratchFile(text)};

  if (Config::OtherBackend(source)) return absl::OkStatus();
  RAGTIME_ASSIGN_OR_RETURN(const Config config, Config::Read(source));
  RAGTIME_ASSIGN_OR_RETURN(const auto files, config.ChooseFiles(source));
  Expect(!files.empty(), "some version is served");
  for (const uint64_t asked : {uint64_t{0}, uint64_t{2}, ~uint64_t{0}})
    Expect(config.QueueingFor(asked, asked).max_waiting > 0, "some request may wait");
  Settings settings = config.settings();
  settings.device = Device::kCpu;
  RAGTIME_ASSIGN_OR_RETURN(
      const auto model,
      Model::Load(file, settings, {.weight_budget = std::make_shared<MemoryBudget>(64 << 20)}));
  const auto completion = text.size() % 2 == 0 ? ConfigSignature::Completion::kTriton
                                               : ConfigSignature::Completion::kOwn;
  RAGTIME_ASSIGN_OR_RETURN(const ConfigSignature config_signature,
                           ConfigSignature::Make(*model, {}, config.message(), completion));

  inference::ModelConfig completed = config.message();
  config_signature.Complete(completed);
  for (int i = 0; const TensorSpec& spec : config_signature.signature().outputs)
    ExpectReason(config_signature.ShownShape(i++, Shape(spec.shape.size(), 2)).status());
  Item item;
  for (const TensorSpec& spec : config_signature.signature().inputs) {
    RAGTIME_ASSIGN_OR_RETURN(item.emplace_back(), Ones(spec));
  }
  RAGTIME_ASSIGN_OR_RETURN(
      item, config_signature.CheckInputs(item, BatchSplit::CutsRows(*model, Tensor())));
  return BatchSplit::Make(*model, config_signature, item, Tensor(), 64).status();
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::ExpectReason(ragtime::fuzz::Serve(ragtime::fuzz::Text(data, size)));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  inference::ModelConfig config;
  if (seed % 4 == 0 || !ragtime::fuzz::ParseQuietly(ragtime::fuzz::Text(data, size), config))
    return LLVMFuzzerMutate(data, size, max_size);
  ragtime::fuzz::Mutate(config, seed, ragtime::fuzz::Words("config"));
  std::string text;
  google::protobuf::TextFormat::PrintToString(config, &text);
  return text.copy(reinterpret_cast<char*>(data), max_size);
}

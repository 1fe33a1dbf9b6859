// Any bytes as each of the files that name a model's special tokens.

#include "engine/model/tokenizer_files.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {
namespace {

void CheckFiles(std::string_view content) {
  const std::filesystem::path model = ModelFolder().replace_filename("tokenizer") / "model.onnx";
  const std::filesystem::path scratch = ScratchFile(content);
  for (const std::filesystem::path& file : TokenizerFiles(model)) {
    std::filesystem::remove(file);
    std::filesystem::create_symlink(scratch, file);
  }
  const SpecialTokens tokens = ReadSpecialTokens(model);
  ExpectReason(tokens.read_error);
  const int64_t padding = tokens.padding.value_or(0);
  const Tensor ids = Tensor::Of<int64_t>({3}, {padding, padding ^ 1, padding});
  Expect(tokens.RealIds(ids)[1], "an id that does not pad is real");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckFiles(ragtime::fuzz::Text(data, size));
  return 0;
}

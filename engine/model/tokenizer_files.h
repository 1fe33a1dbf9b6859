// Reads the special token ids from a model's folder, as Hugging Face's libraries write them.

#ifndef RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_
#define RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_

#include <filesystem>
#include <vector>

#include "engine/model/special_tokens.h"

namespace ragtime {

// Returns every file that may be read, whether or not it exists. They lie beside the model's file
// or, if that is in a folder called "onnx" or in a version's folder, one folder up.
std::vector<std::filesystem::path> TokenizerFiles(const std::filesystem::path& model_file);

SpecialTokens ReadSpecialTokens(const std::filesystem::path& model_file);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_

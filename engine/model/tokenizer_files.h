// Reads the special token ids from a model's folder, as Hugging Face's libraries write them.

#ifndef RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_
#define RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_

#include <filesystem>
#include <vector>

#include "engine/model/special_tokens.h"

namespace ragtime {

// Returns the folders in which a model's other files may lie. They are the folder of its ONNX file
// and, if that is called "onnx" or is a version's, the one above.
std::vector<std::filesystem::path> FoldersAround(const std::filesystem::path& model_file);

// Returns every file in those that may be read, whether or not it exists.
std::vector<std::filesystem::path> TokenizerFiles(const std::filesystem::path& model_file);

SpecialTokens ReadSpecialTokens(const std::filesystem::path& model_file);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_TOKENIZER_FILES_H_

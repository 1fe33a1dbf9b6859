// Loads what lies around a model's ONNX file: its tokenizer, its pooling and its labels.

#ifndef RAGTIME_SERVER_REPOSITORY_COMPANION_FILES_H_
#define RAGTIME_SERVER_REPOSITORY_COMPANION_FILES_H_

#include <filesystem>

#include "server/repository/fingerprint.h"
#include "server/repository/repository.h"

namespace ragtime {

// Fills in the servable's `text` and `labels`. A model whose files for texts cannot be used still
// loads, and takes tensors.
absl::Status LoadCompanionFiles(const ModelSource& source, const std::filesystem::path& model_file,
                                Fingerprint& fingerprint, Servable& servable);

// Says what the model does with texts, if it has a tokenizer.
void LogTextModel(const ModelSource& source, const Servable& servable);

// Fails if a reload would replace a version that takes texts by one whose files for them are
// damaged. The old version then goes on serving its callers.
absl::Status CheckStillTakesTexts(const Servable& served, const Servable& loaded);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_COMPANION_FILES_H_

#include "server/repository/derived_models.h"

#include "base/status.h"
#include "engine/onnx/import.h"
#include "engine/sparse/sparse_model.h"

namespace ragtime {
namespace {

std::vector<int> SparseInputsOf(const Model& model) {
  if (model.state().kind != StateSpec::kNone) return {};
  return InputsWorthKeepingSparse(model.plan(), model.signature());
}

}  // namespace

DerivedModels::DerivedModels(std::shared_ptr<const Model> base, Source source)
    : base_(std::move(base)), source_(std::move(source)), sparse_inputs_(SparseInputsOf(*base_)) {}

absl::StatusOr<std::shared_ptr<const Model>> DerivedModels::Find(
    const Derivation& derivation) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = models_.find(derivation);
  if (found == models_.end()) return nullptr;
  return found->second;
}

absl::StatusOr<std::shared_ptr<const Model>> DerivedModels::FindOrBuild(
    const Derivation& derivation) {
  absl::StatusOr<std::shared_ptr<const Model>> model = Find(derivation);
  if (!model.ok() || *model != nullptr) return model;
  RAGTIME_RETURN_IF_ERROR(CheckFiles());
  model = Build(derivation);
  RAGTIME_RETURN_IF_ERROR(CheckFiles());
  // Only a fault of the graph is remembered. A lack of memory or of descriptors may pass.
  if (absl::IsUnimplemented(model.status()) || absl::IsInvalidArgument(model.status())) {
    model = Invalid("{}", MessageOf(model.status()));
  } else if (!model.ok()) {
    return model;
  }
  const absl::MutexLock lock(&mutex_);
  return models_[derivation] = std::move(model);
}

absl::StatusOr<std::shared_ptr<const Model>> DerivedModels::Build(
    const Derivation& derivation) const {
  absl::StatusOr<OnnxFile> file = OnnxFile::Read(source_.path, source_.target.weight_budget);
  absl::StatusOr<OnnxFile::Imported> imported =
      file.ok() ? std::move(*file).Import(source_.kept_inputs) : file.status();
  if (absl::IsResourceExhausted(imported.status())) return imported.status();
  if (!imported.ok()) {
    return Error(absl::StatusCode::kFailedPrecondition, "the model's file cannot be read again: {}",
                 MessageOf(imported.status()));
  }
  WeightStore::Weights weights = base_->plan().weights();
  {
    const absl::MutexLock lock(&mutex_);
    for (const auto& [key, model] : models_) {
      if (model.ok())
        weights.insert((*model)->plan().weights().begin(), (*model)->plan().weights().end());
    }
  }
  return Derive(*base_, derivation, std::move(imported->graph), source_.settings, source_.target,
                weights);
}

absl::Status DerivedModels::CheckFiles() const {
  std::error_code error;
  if (is_regular_file(source_.path, error) && source_.files.AddedFilesAreUnchanged())
    return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition,
               "the first request for a gradient, or with sparse inputs, reads the model's files "
               "again, but they have changed or gone since it was loaded. Reload the model");
}

int64_t DerivedModels::weight_bytes() const {
  const absl::MutexLock lock(&mutex_);
  int64_t bytes = 0;
  for (const auto& [key, model] : models_)
    bytes += model.ok() ? (*model)->plan().weight_bytes() : 0;
  return bytes;
}

}  // namespace ragtime

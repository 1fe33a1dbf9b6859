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

absl::StatusOr<DerivedModels::Derived> DerivedModels::Find(const Derivation& derivation) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = models_.find(derivation);
  if (found == models_.end()) return Derived();
  return found->second;
}

absl::StatusOr<DerivedModels::Derived> DerivedModels::FindOrBuild(const Derivation& derivation) {
  absl::StatusOr<Derived> derived = Find(derivation);
  if (!derived.ok() || derived->model != nullptr) return derived;
  if (source_.is_ensemble) return Invalid("an ensemble has no gradients");
  RAGTIME_RETURN_IF_ERROR(CheckFiles());
  derived = Build(derivation);
  RAGTIME_RETURN_IF_ERROR(CheckFiles());
  // Only a fault of the graph is remembered. A lack of memory or of descriptors may pass.
  if (absl::IsUnimplemented(derived.status()) || absl::IsInvalidArgument(derived.status())) {
    derived = Invalid("{}", MessageOf(derived.status()));
  } else if (!derived.ok()) {
    return derived;
  }
  const absl::MutexLock lock(&mutex_);
  return models_[derivation] = std::move(derived);
}

absl::StatusOr<DerivedModels::Derived> DerivedModels::Build(const Derivation& derivation) const {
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
    for (const auto& [key, other] : models_) {
      if (other.ok()) weights.merge(WeightStore::Weights(other->model->plan().weights()));
    }
  }
  RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                           Derive(*base_, derivation, std::move(imported->graph), source_.settings,
                                  source_.target, weights));
  return Derived{model, source_.watch
                            ? source_.watch(derivation.ToString(base_->signature()), model)
                            : nullptr};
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
  for (const auto& [key, derived] : models_)
    bytes += derived.ok() ? derived->model->plan().weight_bytes() : 0;
  return bytes;
}

}  // namespace ragtime

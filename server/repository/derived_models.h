#ifndef RAGTIME_SERVER_REPOSITORY_DERIVED_MODELS_H_
#define RAGTIME_SERVER_REPOSITORY_DERIVED_MODELS_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/model/derive.h"
#include "server/repository/fingerprint.h"

namespace ragtime {

class Profile;

// The forms of one model's version that gradients and sparse inputs need. Until a request asks for
// one, it costs nothing. It is then built from the model's files, which must be as they were at
// load, since it shares the weights that were read from them. The class is thread-safe.
class DerivedModels {
 public:
  // All that it takes to import the model again.
  struct Source {
    std::filesystem::path path;
    std::set<std::string> kept_inputs;
    Fingerprint files;
    Settings settings;
    Target target;
    // Returns the profile for a model that has been built, given what it is for. It may be null.
    std::function<std::shared_ptr<Profile>(const std::string&, std::shared_ptr<const Model>)> watch;
    bool is_ensemble = false;  // It has no file to derive anything from.
  };

  struct Derived {
    std::shared_ptr<const Model> model;
    std::shared_ptr<Profile> profile;  // It is null without --profile.
  };

  DerivedModels(std::shared_ptr<const Model> base, Source source);

  // The inputs that stay sparse. Any other input that is sent so is made dense.
  const std::vector<int>& sparse_inputs() const { return sparse_inputs_; }

  // Returns no model if it has not been built, and the error if it never can be.
  absl::StatusOr<Derived> Find(const Derivation& derivation) const;
  // This takes about as long as a load. Only one thread may call it at a time.
  absl::StatusOr<Derived> FindOrBuild(const Derivation& derivation);

  // The size of the weights that the base model does not have.
  int64_t weight_bytes() const;

 private:
  absl::StatusOr<Derived> Build(const Derivation& derivation) const;
  absl::Status CheckFiles() const;

  const std::shared_ptr<const Model> base_;
  const Source source_;
  const std::vector<int> sparse_inputs_;
  mutable absl::Mutex mutex_;
  std::map<Derivation, absl::StatusOr<Derived>> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_DERIVED_MODELS_H_

// The other forms of a model, which are built only when a request needs them.

#ifndef RAGTIME_ENGINE_MODEL_DERIVE_H_
#define RAGTIME_ENGINE_MODEL_DERIVE_H_

#include <memory>
#include <optional>
#include <vector>

#include "engine/gradients/gradient_model.h"
#include "engine/model/model.h"

namespace ragtime {

// It has one of its two members.
struct Derivation {
  friend bool operator<(const Derivation& a, const Derivation& b) {
    return std::tie(a.gradient, a.sparse_inputs) < std::tie(b.gradient, b.sparse_inputs);
  }

  // Returns, for example: the gradient of "logits" with respect to "input_ids"
  std::string ToString(const Signature& signature) const;

  std::optional<GradientPath> gradient;
  std::vector<int> sparse_inputs;  // As InputsWorthKeepingSparse gives them.
};

// `graph` is a new import of the files that `base` came from. The result shares whichever of the
// `weights` it needs in the same form. Its inputs and outputs start with those of `base`.
absl::StatusOr<std::shared_ptr<const Model>> Derive(const Model& base, const Derivation& derivation,
                                                    Graph graph, Settings settings,
                                                    const Target& host,
                                                    const WeightStore::Weights& weights);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_DERIVE_H_

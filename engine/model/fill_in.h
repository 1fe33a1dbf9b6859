// The inputs that a request of sequences may leave out.

#ifndef RAGTIME_ENGINE_MODEL_FILL_IN_H_
#define RAGTIME_ENGINE_MODEL_FILL_IN_H_

#include "absl/status/status.h"
#include "engine/model/model.h"

namespace ragtime {

bool CanFillIn(const TensorSpec& input);

// Gives the item the inputs that it lacks, all of which CanFillIn: the model's own defaults, a mask
// that hides nothing, and the token types of a single text. Fails where the item's ids show that
// the last two would be wrong.
// `name` is the item's, for errors.
absl::Status FillIn(const Signature& signature, Item& item, std::string_view name);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_FILL_IN_H_

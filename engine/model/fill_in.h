// The inputs that a request of sequences may leave out.

#ifndef RAGTIME_ENGINE_MODEL_FILL_IN_H_
#define RAGTIME_ENGINE_MODEL_FILL_IN_H_

#include "absl/status/status.h"
#include "engine/model/model.h"

namespace ragtime {

bool CanFillIn(const TensorSpec& input);

// Adds the inputs that the item lacks, for each of which CanFillIn must be true. It uses the
// model's own defaults, an attention mask that hides nothing, and the token types of a single text.
// It fails if the item's ids show that such a mask or such types would be wrong. `name` names the
// item in errors.
absl::Status FillIn(const Signature& signature, Item& item, std::string_view name);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_FILL_IN_H_

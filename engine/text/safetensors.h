#ifndef RAGTIME_ENGINE_TEXT_SAFETENSORS_H_
#define RAGTIME_ENGINE_TEXT_SAFETENSORS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/shape.h"

namespace ragtime::text {

// Returns one tensor from the bytes of a .safetensors file. It must have this shape, and be of F32,
// F16 or BF16.
absl::StatusOr<std::vector<float>> ReadSafetensor(std::string_view file, std::string_view name,
                                                  Ints shape);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_SAFETENSORS_H_

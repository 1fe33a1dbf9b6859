// NumPy's .npy format.

#ifndef RAGTIME_CLIENT_CLI_NPY_H_
#define RAGTIME_CLIENT_CLI_NPY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/element_type.h"

namespace ragtime::cli {

struct NpyArray {
  const ElementType* type;
  std::vector<int64_t> shape;
  std::string bytes;  // Row-major and little-endian, however the file had them.
};

// Whether the file starts as a .npy file does.
bool IsNpy(const std::string& file);

absl::StatusOr<NpyArray> ParseNpy(const std::string& file);

// Returns the bytes that come before the row-major data in a .npy file.
std::string NpyHeader(const ElementType& type, absl::Span<const int64_t> shape);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_NPY_H_

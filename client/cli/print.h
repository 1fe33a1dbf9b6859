// Writes a prediction as text, or as files.

#ifndef RAGTIME_CLIENT_CLI_PRINT_H_
#define RAGTIME_CLIENT_CLI_PRINT_H_

#include <cstdio>
#include <filesystem>

#include "absl/status/status.h"
#include "client/cli/inputs.h"
#include "client/prediction.h"

namespace ragtime::cli {

// Prints a table for people to read, with the first values of each sequence in a row.
absl::Status PrintTable(const client::Prediction& prediction, const Ids& ids, std::FILE* to);

// Prints every value exactly. NaN and infinity become null.
absl::Status PrintJson(const client::Prediction& prediction, const Ids& ids, std::FILE* to);

// Prints {"line":N,"outputs":{NAME:VALUES}} for a request of one sequence, or
// {"line":N,"error":TEXT}. The values have no padding, and "id" follows "line" if the record had
// one.
absl::Status PrintJsonLine(int64_t line, const absl::StatusOr<client::Prediction>& prediction,
                           const Ids& ids, std::FILE* to);

// Writes OUTPUT.npy, OUTPUT.mask.npy where there is a mask, and ids.json and spans.json if there
// are any, and prints their paths.
absl::Status WriteNpyFiles(const client::Prediction& prediction, const Ids& ids,
                           const std::filesystem::path& folder, std::FILE* to);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_PRINT_H_

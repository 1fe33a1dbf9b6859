// Reads texts from a file that has one on each line, or from a table.

#ifndef RAGTIME_CLIENT_CLI_TEXT_INPUT_H_
#define RAGTIME_CLIENT_CLI_TEXT_INPUT_H_

#include <istream>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/cli/inputs.h"

namespace ragtime::cli {

struct TextRecord {
  absl::Status AddTo(Inputs& inputs) const;

  int64_t line = 0;  // Where it starts, counted from 1.
  size_t bytes = 0;  // How much of the file it takes.
  std::string text;
  std::optional<std::string> pair;
  std::optional<std::string> id;
  absl::Status fault;  // This concerns only this record.
};

// Calls `take` for each line that is not blank or, if `format` is "csv" or "tsv", for each row
// after the header. A table's fields are separated by what separates those of its header: commas,
// semicolons or tabs. They may be quoted as in RFC 4180.
absl::Status ReadTexts(std::istream& stream, const std::string& format, const TextColumns& columns,
                       absl::FunctionRef<absl::Status(const TextRecord&)> take);

// Adds all the file's texts. Since blank lines are left out, a line's number is its id.
absl::Status AddTexts(std::istream& stream, const std::string& format, Inputs& inputs);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_TEXT_INPUT_H_

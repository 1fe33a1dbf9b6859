// Reads sequences from JSON. A record is one sequence: an object with a value for each input, or
// else the bare value for `input`, which may be empty as for Inputs::Find. An object may also have
// an "id", unless that is the name of an input. For a model that takes texts, a record may also be
// a text, a list of two, or an object with the keys that TextColumns names.

#ifndef RAGTIME_CLIENT_CLI_JSON_INPUT_H_
#define RAGTIME_CLIENT_CLI_JSON_INPUT_H_

#include <string>

#include "absl/status/status.h"
#include "client/cli/inputs.h"

namespace ragtime::cli {

// The text is an array of records, or an object with an array of sequences or one number for each
// input.
absl::Status AddJson(const std::string& text, const std::string& input, Inputs& inputs);

// The text is one record. Its id is kept even if the rest of it is wrong.
absl::Status AddJsonRecord(const std::string& text, const std::string& input, Inputs& inputs);

// The text has a record on each line that is not blank.
absl::Status AddJsonLines(const std::string& text, const std::string& input, Inputs& inputs);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_JSON_INPUT_H_

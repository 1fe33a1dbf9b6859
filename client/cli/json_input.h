// Sequences from JSON. A record is one sequence: an object with a value for each input, or else the
// bare value for `input`.

#ifndef RAGTIME_CLIENT_CLI_JSON_INPUT_H_
#define RAGTIME_CLIENT_CLI_JSON_INPUT_H_

#include <string>

#include "absl/status/status.h"
#include "client/request.h"

namespace ragtime::cli {

// An array of records, or an object with an array of sequences for each input.
absl::Status AddJson(const std::string& text, const std::string& input, client::Request& request);

absl::Status AddJsonRecord(const std::string& text, const std::string& input,
                           client::Request& request);

// A record on each line that is not blank.
absl::Status AddJsonLines(const std::string& text, const std::string& input,
                          client::Request& request);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_JSON_INPUT_H_

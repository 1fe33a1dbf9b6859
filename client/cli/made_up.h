#ifndef RAGTIME_CLIENT_CLI_MADE_UP_H_
#define RAGTIME_CLIENT_CLI_MADE_UP_H_

#include "absl/status/status.h"
#include "client/request.h"

namespace ragtime::cli {

// Adds one sequence to each input that the model needs, for `ragtime bench` without files. It has
// `length` steps or, if that is 0, 16 or as many as the model takes.
//
// Zeros are valid for nearly any input. A mask or a length of zeros would leave the model nothing
// to do, so these keep every step. A decoder's past is empty, as it is for a prompt.
absl::Status AddMadeUpSequence(const v1::DescribeResponse& model, int64_t length,
                               client::Request& request);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_MADE_UP_H_

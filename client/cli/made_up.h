#ifndef RAGTIME_CLIENT_CLI_MADE_UP_H_
#define RAGTIME_CLIENT_CLI_MADE_UP_H_

#include "absl/status/status.h"
#include "client/request.h"

namespace ragtime::cli {

// Adds one sequence to each input that the model needs, for `ragtime bench` without files. The
// sequence has `length` steps. If `length` is 0, it has 16, or the model's maximum if that is less.
//
// Zeros are valid for nearly any input. A mask or a length of zeros would leave the model nothing
// to do, so masks and lengths mark every step as real. A decoder's KV cache is empty, as it is for
// a prompt.
absl::Status AddMadeUpSequence(const v1::DescribeResponse& model, int64_t length,
                               client::Request& request);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_MADE_UP_H_

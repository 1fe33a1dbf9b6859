// Reads sequences or texts from the files that a command line names.

#ifndef RAGTIME_CLIENT_CLI_INPUT_FILES_H_
#define RAGTIME_CLIENT_CLI_INPUT_FILES_H_

#include <istream>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/inputs.h"

namespace ragtime::cli {

struct InputFile {
  // `argument` is "[INPUT=]FILE". Without INPUT, a file that is named after an input is for that
  // one. If `given_format` is empty, the file's extension decides.
  InputFile(const std::string& argument, std::string given_format,
            const v1::DescribeResponse& model);

  absl::StatusOr<std::unique_ptr<std::istream>> Open() const;
  bool has_texts() const { return format == "txt" || format == "csv" || format == "tsv"; }

  std::string input;   // The input for sequences that name none. It may be empty.
  std::string path;    // "-" for standard input.
  std::string format;  // "jsonl", "npy", "txt", "csv", "tsv", or anything else for JSON.
};

// Returns the ids that the files' records have. Errors name the file.
absl::StatusOr<Ids> AddFiles(const std::vector<std::string>& arguments, const std::string& format,
                             const v1::DescribeResponse& model, client::Request& request,
                             const TextColumns& columns = {});

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_INPUT_FILES_H_

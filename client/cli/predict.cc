#include "client/cli/predict.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "client/cli/json_input.h"
#include "client/cli/npy.h"
#include "client/cli/print.h"

namespace ragtime::cli {
namespace {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::ostringstream text;
  errno = file ? 0 : errno;
  if (file && text << file.rdbuf()) return std::move(text).str();
  return Invalid("{}", errno != 0 ? std::generic_category().message(errno) : "it is empty");
}

// The file holds one sequence, or else, if it has one more axis than that takes, a stack of them.
absl::Status AddNpy(const std::string& file, const std::string& input,
                    const v1::DescribeResponse& model, client::Request& request) {
  RAGTIME_ASSIGN_OR_RETURN(NpyArray array, ParseNpy(file));
  const std::string datatype(array.type->datatype);
  const auto port = std::ranges::find(model.inputs(), input, &v1::Port::name);
  if (port == model.inputs().end() || !port->has_shape() || array.bytes.empty() ||
      std::ssize(array.shape) != port->shape().sizes_size() + 1) {
    request.AddRaw(input, datatype, std::move(array.bytes), array.shape);
    return absl::OkStatus();
  }
  const size_t bytes = array.bytes.size() / array.shape[0];
  array.shape.erase(array.shape.begin());
  for (size_t at = 0; at < array.bytes.size(); at += bytes) {
    request.AddRaw(input, datatype, array.bytes.substr(at, bytes), array.shape);
  }
  return absl::OkStatus();
}

// The input that sequences without a name are for. Empty if the model needs several.
std::string SoleInput(const v1::DescribeResponse& model) {
  if (std::ranges::count(model.inputs(), false, &v1::Port::optional) != 1) return "";
  return std::ranges::find(model.inputs(), false, &v1::Port::optional)->name();
}

absl::Status AddFile(const std::string& argument, std::string format,
                     const v1::DescribeResponse& model, client::Request& request) {
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  const std::string input =
      equals == std::string::npos ? SoleInput(model) : argument.substr(0, equals);
  const std::string path = argument.substr(equals + 1);
  if (format.empty()) format = absl::AsciiStrToLower(path.substr(path.rfind('.') + 1));

  RAGTIME_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  if (format == "npy") return AddNpy(file, input, model, request);
  if (format == "jsonl" || format == "ndjson") return AddJsonLines(file, input, request);
  return AddJson(file, input, request);
}

}  // namespace

absl::Status Predict(const client::Client& client, const PredictOptions& options) {
  RAGTIME_ASSIGN_OR_RETURN(const v1::DescribeResponse model,
                           client.Describe(options.model, options.version));
  client::Request request(options.model, options.version);
  for (const std::string& file : options.files) {
    RAGTIME_RETURN_IF_ERROR(
        Within(Quoted(file, 300), AddFile(file, options.input_format, model, request)));
  }
  for (const std::string& output : options.outputs) request.Want(output, options.padding_value);
  if (options.outputs.empty()) request.Want("", options.padding_value);

  RAGTIME_ASSIGN_OR_RETURN(const client::Prediction prediction, client.Predict(request));
  if (options.format == "npy") return WriteNpyFiles(prediction, options.folder, stdout);
  return options.format == "json" ? PrintJson(prediction, stdout) : PrintTable(prediction, stdout);
}

}  // namespace ragtime::cli

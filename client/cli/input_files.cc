#include "client/cli/input_files.h"

#include <algorithm>
#include <iostream>

#include "base/files.h"
#include "client/cli/json_input.h"
#include "client/cli/npy.h"

namespace ragtime::cli {
namespace {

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

absl::Status AddFile(const InputFile& file, const v1::DescribeResponse& model,
                     client::Request& request) {
  RAGTIME_ASSIGN_OR_RETURN(const auto stream, file.Open());
  RAGTIME_ASSIGN_OR_RETURN(const std::string content, ReadAll(*stream));
  if (content.empty()) return Invalid("it is empty");
  if (file.format == "npy") return AddNpy(content, file.input, model, request);
  if (file.format == "jsonl") return AddJsonLines(content, file.input, request);
  return AddJson(content, file.input, request);
}

}  // namespace

InputFile::InputFile(const std::string& argument, std::string given_format,
                     const v1::DescribeResponse& model)
    : format(std::move(given_format)) {
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  input = equals == std::string::npos ? SoleInput(model) : argument.substr(0, equals);
  path = argument.substr(equals + 1);
  if (format.empty()) format = absl::AsciiStrToLower(path.substr(path.rfind('.') + 1));
  if (format == "ndjson") format = "jsonl";
}

absl::StatusOr<std::unique_ptr<std::istream>> InputFile::Open() const {
  // /dev/stdin cannot be opened if it is a socket, or another user's pipe, as in a container.
  if (path == "-") return std::make_unique<std::istream>(std::cin.rdbuf());
  auto file = std::make_unique<std::ifstream>(path, std::ios::binary);
  if (!*file) return LastSystemError();
  return file;
}

absl::Status AddFiles(const std::vector<std::string>& arguments, const std::string& format,
                      const v1::DescribeResponse& model, client::Request& request) {
  for (const std::string& argument : arguments) {
    RAGTIME_RETURN_IF_ERROR(
        Within(Quoted(argument, 300), AddFile({argument, format, model}, model, request)));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::cli

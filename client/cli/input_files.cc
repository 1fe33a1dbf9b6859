#include "client/cli/input_files.h"

#include <re2/re2.h>

#include <algorithm>
#include <iostream>

#include "base/files.h"
#include "client/cli/json_input.h"
#include "client/cli/npy.h"
#include "client/cli/text_input.h"

namespace ragtime::cli {
namespace {

// The file holds one sequence or, if it has one axis more than a sequence has, a stack of
// sequences.
absl::Status AddNpy(const std::string& file, const std::string& name, Inputs& inputs) {
  RAGTIME_ASSIGN_OR_RETURN(NpyArray array, ParseNpy(file));
  RAGTIME_ASSIGN_OR_RETURN(const v1::Port* input, inputs.Find(name));
  if (array.shape.empty()) inputs.ShareScalar(*input);
  int64_t count = 1;
  if (input->has_shape() && std::ssize(array.shape) == input->shape().sizes_size() + 1) {
    count = array.shape[0];
    array.shape.erase(array.shape.begin());
  }
  if (count == 0) return Invalid("it has no sequences");
  // The size of the file is no bound on how many empty sequences it holds.
  constexpr int64_t kMostEmptySequences = 1 << 16;
  if (array.bytes.empty() && count > kMostEmptySequences) {
    return Invalid("it holds {} sequences, all empty", count);
  }
  const size_t size = array.bytes.size() / count;
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view bytes(&array.bytes[i * size], size);
    RAGTIME_RETURN_IF_ERROR(inputs.Add(*input, array.shape, *array.type, bytes));
  }
  return absl::OkStatus();
}

absl::Status AddFile(const InputFile& file, Inputs& inputs) {
  RAGTIME_ASSIGN_OR_RETURN(const auto stream, file.Open());
  if (file.has_texts()) return AddTexts(*stream, file.format, inputs);
  RAGTIME_ASSIGN_OR_RETURN(const std::string content, ReadAll(*stream));
  if (Trimmed(content).empty()) return Invalid("it is empty");
  if (content.starts_with("PK\3\4")) {
    return Invalid(
        "it is a zip archive. If it is NumPy's .npz, unzip it, and give the .npy files that it "
        "holds");
  }
  if (file.format == "npy" || IsNpy(content)) return AddNpy(content, file.input, inputs);
  if (file.format == "jsonl") return AddJsonLines(content, file.input, inputs);
  return AddJson(content, file.input, inputs);
}

bool StartsLikeJson(const std::string& path) {
  std::string start(256, '\0');
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  start.resize(
      std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return RE2::PartialMatch(
      Trimmed(start),
      R"(^(\[\s*)*(\[\s*\[\s*-?\d|\[\s*\d+(\s*,\s*\d+)+\s*\]\s*(\n|$)|\{\s*"[^"]*"\s*:))");
}

}  // namespace

InputFile::InputFile(const std::string& argument, std::string given_format,
                     const v1::DescribeResponse& model)
    : format(std::move(given_format)) {
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  path = argument.substr(equals + 1);
  const std::string stem = std::filesystem::path(path).stem();
  if (equals != std::string::npos) {
    input = argument.substr(0, equals);
  } else if (std::ranges::count(model.inputs(), stem, &v1::Port::name) > 0) {
    input = stem;
  }
  if (!format.empty()) return;
  format = absl::AsciiStrToLower(path.substr(path.rfind('.') + 1));
  // Token ids that someone saved as .txt must not be taken for a text.
  if (format == "txt" && (!Inputs::TakesTexts(model) || StartsLikeJson(path))) format = "json";
  if (format == "ndjson") format = "jsonl";
}

absl::StatusOr<std::unique_ptr<std::istream>> InputFile::Open() const {
  // /dev/stdin cannot be opened if it is a socket, or another user's pipe, as in a container.
  if (path == "-") return std::make_unique<std::istream>(std::cin.rdbuf());
  auto file = std::make_unique<std::ifstream>(path, std::ios::binary);
  if (!*file) return LastSystemError();
  return file;
}

absl::StatusOr<Ids> AddFiles(const std::vector<std::string>& arguments, const std::string& format,
                             const v1::DescribeResponse& model, client::Request& request,
                             const TextColumns& columns) {
  Inputs inputs(model, request, columns);
  for (const std::string& argument : arguments) {
    const absl::Status status = AddFile({argument, format, model}, inputs);
    if (!inputs.conversion_error().ok()) {
      return Invalid("{}, in {}", MessageOf(inputs.conversion_error()), Quoted(argument, 300));
    }
    RAGTIME_RETURN_IF_ERROR(Within(Quoted(argument, 300), status));
  }
  inputs.Finish();
  return inputs.ids();
}

}  // namespace ragtime::cli

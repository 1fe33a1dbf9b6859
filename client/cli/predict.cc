#include "client/cli/predict.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "client/cli/input_files.h"
#include "client/cli/predict_lines.h"
#include "client/cli/print.h"

namespace ragtime::cli {

client::Request Workload::NewRequest() const {
  client::Request request(model, version);
  v1::Reduction kind = v1::NONE;
  if (!v1::Reduction_Parse(absl::AsciiStrToUpper(reduction), &kind)) kind = v1::NONE;
  for (const std::string& output : outputs.empty() ? std::vector<std::string>{""} : outputs) {
    request.Want(output, padding_value).Reduce(output, kind, normalize);
    if (nonzeros) request.WantNonzeros(output);
  }
  if (v1::Gradient::Method method = {};
      v1::Gradient::Method_Parse(absl::AsciiStrToUpper(gradient), &method)) {
    v1::Gradient& wanted = request.WantGradient(method);
    wanted.set_input(gradient_input);
    wanted.set_output(gradient_output);
    wanted.add_elements()->mutable_indices()->Add(element.begin(), element.end());
    wanted.set_points(points);
  }
  request.SetPriority(priority);
  if (truncate) request.SetTruncate(*truncate);
  return request.SetPromptName(prompt_name);
}

absl::Status Predict(const client::Client& client, const Workload& workload,
                     const PredictOptions& options) {
  RAGTIME_ASSIGN_OR_RETURN(const v1::DescribeResponse model,
                           client.Describe(workload.model, workload.version));
  for (const std::string& output : workload.outputs) {
    if (std::ranges::count(model.outputs(), output, &v1::Port::name) > 0) continue;
    if (output.starts_with("ragtime.")) continue;  // The server knows which of those there are.
    return Invalid("there is no output {}; `ragtime models {}` lists them", Quoted(output),
                   model.model());
  }

  const InputFile first(workload.files[0], workload.input_format, model);
  const bool lone = workload.files.size() == 1;
  const bool is_chunk = options.chunk > 0;
  if (options.format == "jsonl" || (options.format.empty() && lone && !is_chunk &&
                                    (first.format == "jsonl" || first.has_texts()))) {
    if (is_chunk) return Invalid("--format=jsonl sends many requests, but a chunk is one");
    if (!lone || first.format == "json" || first.format == "npy") {
      return Invalid("--format=jsonl takes one file, of JSON Lines, text or CSV");
    }
    return Within(Quoted(workload.files[0], 300),
                  PredictLines(client, workload, model, first, options.progress));
  }

  client::Request request = workload.NewRequest();
  if (is_chunk) request.SetChunk(options.sequence_id, options.chunk, options.is_last_chunk);
  RAGTIME_ASSIGN_OR_RETURN(const Ids ids, AddFiles(workload.files, workload.input_format, model,
                                                   request, workload.columns));
  RAGTIME_ASSIGN_OR_RETURN(const client::Prediction prediction, client.Predict(request));
  if (options.format == "npy") return WriteNpyFiles(prediction, ids, options.folder, stdout);
  if (options.format == "json") return PrintJson(prediction, ids, stdout);
  return PrintTable(prediction, ids, stdout);
}

}  // namespace ragtime::cli

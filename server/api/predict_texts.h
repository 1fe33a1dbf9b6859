// What Predict does only for texts.

#ifndef RAGTIME_SERVER_API_PREDICT_TEXTS_H_
#define RAGTIME_SERVER_API_PREDICT_TEXTS_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/model/padded_output.h"
#include "engine/scheduler/job.h"
#include "ragtime/v1/inference.pb.h"
#include "server/api/text_request.h"

namespace ragtime {

// Holds a Predict's texts, and makes the outputs that the model's file does not have, such as
// "ragtime.embedding".
class PredictTexts {
 public:
  // Takes the texts out of the message.
  explicit PredictTexts(v1::PredictRequest& message);

  static bool IsOwnOutput(const std::string& name);

  text::TextBatch& batch() { return batch_; }
  const text::TextBatch& batch() const { return batch_; }

  // Returns at least the memory that the message's attributions and sparse embeddings will take.
  int64_t CountReplyBytes(const text::TextModel& model, const v1::PredictRequest& message) const;

  // `requested` must name an own output.
  absl::Status Select(const text::TextModel& model, const v1::RequestedOutput& requested);
  // A request that names no output gets the spans, if the model has any.
  void SelectDefault(const text::TextModel& model);
  // Appends what must be computed for the selected outputs.
  void AddRequests(const text::TextModel& model, std::vector<OutputRequest>& requests) const;

  struct Output {
    std::string name;
    PaddedOutput values;
    Tensor padding;
    bool sends_mask;
  };
  // `results` ends with what AddRequests asked for. The spans go into `response`.
  absl::StatusOr<std::vector<Output>> Finish(const text::TextModel& model, const Results& results,
                                             v1::PredictResponse& response) const;
  // Gives each token its score for an element of `output`. `elements` may be null.
  void AddAttributions(const text::TextModel& model, int output, const std::vector<Tensor>& scores,
                       const std::vector<Tensor>* elements, v1::PredictResponse& response) const;

 private:
  const std::vector<Tensor>& ResultsFor(std::string_view name, const Results& results) const;
  bool IsSelected(std::string_view name) const;
  absl::Status AddSpans(const text::Classifier& classifier, const std::vector<Tensor>& logits,
                        v1::PredictResponse& response) const;
  // Returns a tensor for each text.
  std::vector<Tensor> TensorsOf(const text::TextModel& model, const v1::RequestedOutput& requested,
                                const Results& results) const;

  google::protobuf::RepeatedPtrField<v1::Text> texts_;  // The batch points into these.
  text::TextBatch batch_;
  std::vector<v1::RequestedOutput> selected_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_PREDICT_TEXTS_H_

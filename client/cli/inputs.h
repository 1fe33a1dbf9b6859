#ifndef RAGTIME_CLIENT_CLI_INPUTS_H_
#define RAGTIME_CLIENT_CLI_INPUTS_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/element_type.h"
#include "client/request.h"

namespace ragtime::cli {

// Maps a sequence's index in the request to the id that its record gave it, as JSON text.
using Ids = std::map<int, std::string>;

// The names of the columns, or of the keys of JSON, that hold texts.
struct TextColumns {
  // Returns the names that the second text of a pair may have.
  std::vector<std::string> PairNames() const {
    return pair.empty() ? std::vector<std::string>{"pair", "text_pair"} : std::vector{pair};
  }

  std::string text = "text";
  std::string pair;  // If it is not empty, each record must have it.
};

// Gathers the sequences or the texts of one request, and converts them to the model's types.
class Inputs {
 public:
  using Shape = std::vector<int64_t>;

  // The model and the request must outlive this object.
  Inputs(const v1::DescribeResponse& model, client::Request& request, TextColumns columns = {})
      : model_(model), request_(request), columns_(std::move(columns)) {}

  // A text goes to the model's tokenizer, or else to its only input, if that takes strings.
  static bool TakesTexts(const v1::DescribeResponse& model);
  bool takes_texts() const { return TakesTexts(model_); }
  bool takes_strings() const { return takes_texts() && !model_.has_texts(); }
  const TextColumns& columns() const { return columns_; }
  int CountTexts() const;
  absl::Status AddText(const std::string& text, const std::optional<std::string>& pair);

  bool Has(const std::string& name) const;
  // An empty name stands for the only input that the model needs. An error lists the inputs.
  absl::StatusOr<const v1::Port*> Find(const std::string& name) const;
  // Returns how many sequences an input has so far.
  int Count(const v1::Port& input) const;

  // Each appends one sequence. `value` gives the element at a position, in row-major order.
  absl::Status Add(const v1::Port& input, const Shape& shape,
                   const std::function<Number(size_t)>& value);
  absl::Status Add(const v1::Port& input, const Shape& shape, const ElementType& type,
                   std::string_view bytes);

  void AddStrings(const v1::Port& input, const Shape& shape,
                  const std::vector<std::string>& strings) {
    request_.AddStrings(input.name(), strings, shape);
  }

  // If a value did not fit its input's type, this is the error as the server would word it, with
  // the model, the input and the sequence.
  const absl::Status& conversion_error() const { return conversion_error_; }

  // Records that the input was given as a bare scalar, outside any list. If no other value follows,
  // that scalar is used for all sequences.
  void ShareScalar(const v1::Port& input) { shared_.insert(input.name()); }
  // Repeats such scalars for each sequence. Call it after the last Add.
  void Finish();

  void SetId(int sequence, std::string json) { ids_[sequence] = std::move(json); }
  const Ids& ids() const { return ids_; }

 private:
  const v1::DescribeResponse& model_;
  client::Request& request_;
  const TextColumns columns_;
  std::set<std::string> shared_;
  Ids ids_;
  absl::Status conversion_error_;
};

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_INPUTS_H_

#ifndef RAGTIME_CLIENT_CLI_INPUTS_H_
#define RAGTIME_CLIENT_CLI_INPUTS_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/element_type.h"
#include "client/request.h"

namespace ragtime::cli {

// The ids that records gave their sequences, as JSON, by the sequence's place in the request.
using Ids = std::map<int, std::string>;

// Gathers the sequences of one request, and converts them to the model's types.
class Inputs {
 public:
  using Shape = std::vector<int64_t>;

  // Both must outlive it.
  Inputs(const v1::DescribeResponse& model, client::Request& request)
      : model_(model), request_(request) {}

  bool Has(const std::string& name) const;
  // An empty name stands for the only input that the model needs. An error lists the inputs.
  absl::StatusOr<const v1::Port*> Find(const std::string& name) const;
  // How many sequences an input has so far.
  int Count(const v1::Port& input) const;

  // Each appends one sequence. `value` gives the element at a position, in row-major order.
  absl::Status Add(const v1::Port& input, const Shape& shape,
                   const std::function<Number(size_t)>& value);
  absl::Status Add(const v1::Port& input, const Shape& shape, const ElementType& type,
                   std::string_view bytes);

  // If a value did not fit its input's type: that error as the server would give it, with the
  // model, the input and the sequence.
  const absl::Status& misfit() const { return misfit_; }

  // Says that the input's scalar came in no list. If it stays the only one, it is for all
  // sequences.
  void ShareScalar(const v1::Port& input) { shared_.insert(input.name()); }
  // Repeats such scalars. It comes after the last Add.
  void Finish();

  void SetId(int sequence, std::string json) { ids_[sequence] = std::move(json); }
  const Ids& ids() const { return ids_; }

 private:
  const v1::DescribeResponse& model_;
  client::Request& request_;
  std::set<std::string> shared_;
  Ids ids_;
  absl::Status misfit_;
};

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_INPUTS_H_

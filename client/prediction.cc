#include "client/prediction.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::client {

Output::Output(v1::Output message) : message_(std::move(message)) {}

std::vector<int64_t> Output::Lengths() const {
  std::vector<int64_t> lengths;
  const int axis = message_.sequence_axis();
  for (const v1::Shape& shape : message_.sequence_shapes()) {
    if (axis > 0 && axis <= shape.sizes_size()) lengths.push_back(shape.sizes(axis - 1));
  }
  return lengths;
}

absl::Status Output::CheckType(const std::string& datatype) const {
  if (datatype == message_.datatype()) return absl::OkStatus();
  return Invalid("output {:?} is {}, not {}", name(), message_.datatype(), datatype);
}

Prediction::Prediction(v1::PredictResponse reply) : reply_(std::move(reply)) {
  for (v1::Output& output : *reply_.mutable_outputs()) outputs_.emplace_back(std::move(output));
  reply_.clear_outputs();
}

const Output* Prediction::Find(const std::string& name) const {
  const auto found = std::ranges::find(outputs_, name, &Output::name);
  return found != outputs_.end() ? &*found : nullptr;
}

std::vector<std::string> Prediction::FilledInputs() const {
  return {reply_.filled_inputs().begin(), reply_.filled_inputs().end()};
}

}  // namespace ragtime::client

#include "client/prediction.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::client {

Output::Output(v1::Output message) : message_(std::move(message)) {}

std::vector<int64_t> Output::Lengths() const {
  std::vector<int64_t> lengths;
  const int axis = message_.sequence_axis();
  if (axis == 0) return lengths;
  lengths.reserve(message_.sequence_shapes_size());
  for (int sequence = 0; sequence < message_.sequence_shapes_size(); ++sequence) {
    lengths.push_back(UnpaddedShape(sequence)[axis - 1]);
  }
  return lengths;
}

std::vector<int64_t> Output::UnpaddedShape(int sequence) const {
  const auto& sizes = message_.sequence_shapes(sequence).sizes();
  std::vector<int64_t> unpadded(sizes.begin(), sizes.end());
  const int axis = message_.sequence_axis();
  if (!mask().empty()) {
    const auto steps = mask().subspan(sequence * shape()[axis], sizes[axis - 1]);
    unpadded[axis - 1] = std::ranges::count(steps, true);
  }
  return unpadded;
}

absl::StatusOr<std::vector<std::string_view>> Output::Strings() const {
  RAGTIME_RETURN_IF_ERROR(CheckType("BYTES"));
  std::vector<std::string_view> strings;
  for (std::string_view rest = message_.data(); !rest.empty();) {
    uint32_t length = 0;
    rest.copy(reinterpret_cast<char*>(&length), sizeof length);
    if (rest.size() < sizeof length + length) return Invalid("output {:?} is cut short", name());
    strings.push_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + length);
  }
  return strings;
}

absl::StatusOr<std::vector<std::string_view>> Output::UnpaddedStrings(int sequence) const {
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<std::string_view> all, Strings());
  const std::string bytes = UnpaddedIn(
      {reinterpret_cast<const char*>(all.data()), all.size() * sizeof(std::string_view)}, sequence);
  const absl::Span<const std::string_view> kept = SpanOf<std::string_view>(bytes);
  return std::vector(kept.begin(), kept.end());
}

std::string Output::UnpaddedBytes(int sequence) const {
  return UnpaddedIn(message_.data(), sequence);
}

std::string Output::UnpaddedIn(std::string_view data, int sequence) const {
  const size_t slot = data.size() / shape()[0];
  std::string bytes;
  if (slot > 0) AppendUnpadded(sequence, 1, data.substr(sequence * slot, slot), bytes);
  return bytes;
}

bool Output::Keeps(int sequence, int axis, int64_t place) const {
  if (axis != message_.sequence_axis() || mask().empty()) return true;
  return mask()[sequence * shape()[axis] + place];
}

void Output::AppendUnpadded(int sequence, int axis, std::string_view block,
                            std::string& bytes) const {
  if (axis == message_.shape_size()) {
    bytes += block;
    return;
  }
  const size_t stride = block.size() / shape()[axis];
  const int64_t size = message_.sequence_shapes(sequence).sizes(axis - 1);
  for (int64_t place = 0; place < size; ++place) {
    if (!Keeps(sequence, axis, place)) continue;
    AppendUnpadded(sequence, axis + 1, block.substr(place * stride, stride), bytes);
  }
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

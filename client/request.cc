#include "client/request.h"

#include "base/status.h"

namespace ragtime::client {
namespace {

v1::Sequence WithShape(const Request::Shape& shape) {
  v1::Sequence sequence;
  if (shape) sequence.mutable_shape()->mutable_sizes()->Add(shape->begin(), shape->end());
  return sequence;
}

}  // namespace

Request::Request(const std::string& model, const std::string& version) {
  message_.set_model(model);
  message_.set_version(version);
}

Request& Request::AddRaw(const std::string& input, const std::string& datatype, std::string bytes,
                         const Shape& shape) {
  v1::Sequence sequence = WithShape(shape);
  sequence.set_data(std::move(bytes));
  return AddEncoded(input, datatype, std::move(sequence));
}

Request& Request::AddEncoded(const std::string& input, const std::string& datatype,
                             v1::Sequence sequence) {
  v1::Input& found = FindInput(input);
  if (!found.datatype().empty() && found.datatype() != datatype) {
    status_.Update(Invalid("input {:?}, sequence {}: it is {}, but those before it are {}", input,
                           found.sequences_size(), datatype, found.datatype()));
  }
  found.set_datatype(datatype);
  *found.add_sequences() = std::move(sequence);
  return *this;
}

v1::Sequence& Request::AddTyped(const std::string& input, const Shape& shape) {
  return *FindInput(input).add_sequences() = WithShape(shape);
}

Request& Request::Want(const std::string& output, double padding_value, bool mask) {
  v1::RequestedOutput& requested = *message_.add_outputs();
  requested.set_name(output);
  requested.set_padding_value(padding_value);
  requested.set_omit_mask(!mask);
  return *this;
}

Request& Request::SetPriority(uint64_t priority) {
  message_.set_priority(priority);
  return *this;
}

v1::Input& Request::FindInput(const std::string& name) {
  for (v1::Input& input : *message_.mutable_inputs()) {
    if (input.name() == name) return input;
  }
  v1::Input& input = *message_.add_inputs();
  input.set_name(name);
  return input;
}

}  // namespace ragtime::client

#include "client/request.h"

#include "base/status.h"
#include "base/utf8.h"

namespace ragtime::client {
namespace {

v1::Sequence WithShape(const Request::Shape& shape) {
  v1::Sequence sequence;
  if (shape) sequence.mutable_shape()->mutable_sizes()->Add(shape->begin(), shape->end());
  return sequence;
}

template <typename Named>
Named& FindOrAdd(google::protobuf::RepeatedPtrField<Named>& list, const std::string& name) {
  for (Named& each : list) {
    if (each.name() == name) return each;
  }
  Named& added = *list.Add();
  added.set_name(name);
  return added;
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

Request& Request::AddStrings(const std::string& input, const std::vector<std::string>& strings,
                             const Shape& shape) {
  v1::Sequence sequence = WithShape(shape);
  for (const std::string& each : strings) sequence.add_strings(each);
  return AddEncoded(input, "BYTES", std::move(sequence));
}

Request& Request::AddEncoded(const std::string& input, const std::string& datatype,
                             v1::Sequence sequence) {
  v1::Input& found = FindOrAdd(*message_.mutable_inputs(), input);
  if (!found.datatype().empty() && found.datatype() != datatype) {
    status_.Update(Invalid("input {:?}, sequence {}: it is {}, but those before it are {}", input,
                           found.sequences_size(), datatype, found.datatype()));
  }
  found.set_datatype(datatype);
  *found.add_sequences() = std::move(sequence);
  return *this;
}

Request& Request::MakeLastSparse(const std::string& input, absl::Span<const int64_t> indices) {
  v1::Sequence& last = *FindOrAdd(*message_.mutable_inputs(), input).mutable_sequences()->rbegin();
  last.mutable_sparse()->mutable_indices()->Add(indices.begin(), indices.end());
  return *this;
}

v1::Sequence& Request::AddTyped(const std::string& input, const Shape& shape) {
  v1::Sequence& sequence = *FindOrAdd(*message_.mutable_inputs(), input).add_sequences();
  sequence = WithShape(shape);
  return sequence;
}

Request& Request::AddText(const std::string& text, const std::optional<std::string>& pair) {
  if (!IsUtf8(text) || (pair && !IsUtf8(*pair))) {
    status_.Update(Invalid("text {}: it is not UTF-8", message_.texts_size()));
  }
  v1::Text& added = *message_.add_texts();
  added.set_text(text);
  if (pair) added.set_pair(*pair);
  return *this;
}

Request& Request::SetTruncate(bool truncate) {
  message_.set_truncate(truncate);
  return *this;
}

Request& Request::SetPromptName(const std::string& name) {
  message_.set_prompt_name(name);
  return *this;
}

Request& Request::Want(const std::string& output, double padding_value, bool mask) {
  v1::RequestedOutput& requested = FindOrAdd(*message_.mutable_outputs(), output);
  requested.set_padding_value(padding_value);
  requested.set_omit_mask(!mask);
  return *this;
}

Request& Request::Reduce(const std::string& output, v1::Reduction reduction, bool normalize) {
  v1::RequestedOutput& requested = FindOrAdd(*message_.mutable_outputs(), output);
  requested.set_reduction(reduction);
  requested.set_normalize(normalize);
  return *this;
}

Request& Request::WantNonzeros(const std::string& output) {
  FindOrAdd(*message_.mutable_outputs(), output).set_nonzeros(true);
  return *this;
}

v1::Gradient& Request::WantGradient(v1::Gradient::Method method) {
  message_.mutable_gradient()->set_method(method);
  return *message_.mutable_gradient();
}

Request& Request::SetPriority(uint64_t priority) {
  message_.set_priority(priority);
  return *this;
}

Request& Request::SetChunk(const std::string& sequence_id, uint64_t number, bool is_last) {
  if (!IsUtf8(sequence_id)) {
    status_.Update(Invalid("the sequence's id is not UTF-8"));
  }
  message_.set_sequence_id(sequence_id);
  message_.set_sequence_start(number == 1);
  message_.set_sequence_end(is_last);
  message_.set_sequence_chunk(number);
  return *this;
}

}  // namespace ragtime::client

#include "client/cli/inputs.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/utf8.h"

namespace ragtime::cli {
namespace {

std::string ListInputs(const v1::DescribeResponse& model) {
  std::vector<std::string> names;
  for (const v1::Port& input : model.inputs()) {
    names.push_back(Quoted(input.name()) + (input.optional() ? " (optional)" : ""));
  }
  return absl::StrJoin(names, ", ");
}

// Integers are written in full, and other numbers as short as they can be.
std::string ToString(Number value) {
  const bool is_integer = value == std::trunc(value) && std::abs(value) < 1e20;
  return is_integer ? fmt::format("{:.0f}", value) : fmt::format("{}", static_cast<double>(value));
}

}  // namespace

bool Inputs::Has(const std::string& name) const {
  return std::ranges::count(model_.inputs(), name, &v1::Port::name) > 0;
}

absl::StatusOr<const v1::Port*> Inputs::Find(const std::string& name) const {
  const auto& inputs = model_.inputs();
  if (Has(name)) return &*std::ranges::find(inputs, name, &v1::Port::name);
  if (!name.empty()) {
    return Invalid(
        "there is no input {}; the inputs are {}{}", Quoted(name), ListInputs(model_),
        takes_texts()
            ? fmt::format(". Texts go under {}, or under the key that --text-column names",
                          Quoted(columns_.text))
            : "");
  }
  if (inputs.size() == 1) return &inputs[0];
  if (std::ranges::count(inputs, false, &v1::Port::optional) == 1) {
    return &*std::ranges::find(inputs, false, &v1::Port::optional);
  }
  return Invalid(
      "it names no input, but the model needs several. Give INPUT=FILE for each, or JSON such as "
      "{{\"INPUT\": ...}}. The inputs are {}",
      ListInputs(model_));
}

int Inputs::Count(const v1::Port& input) const {
  const auto& given = request_.message().inputs();
  const auto found = std::ranges::find(given, input.name(), &v1::Input::name);
  return found != given.end() ? found->sequences_size() : 0;
}

absl::Status Inputs::Add(const v1::Port& input, const Shape& shape,
                         const std::function<Number(size_t)>& value) {
  const ElementType* type = ElementType::Named(input.datatype());
  if (input.datatype() == "BYTES") return Invalid("it holds numbers, where strings are needed");
  if (type == nullptr) return Unsupported("its type {} is unknown", Quoted(input.datatype()));
  size_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::string bytes(count * type->bytes, '\0');
  for (size_t i = 0; i < count; ++i) {
    if (type->store(value(i), &bytes[i * type->bytes])) continue;
    absl::Status status = Invalid("{} cannot hold {}, the value at position {}", type->datatype,
                                  ToString(value(i)), i);
    conversion_error_ = Within(
        fmt::format("{}: input {:?}, sequence {}", model_.model(), input.name(), Count(input)),
        status);
    return status;
  }
  request_.AddRaw(input.name(), input.datatype(), std::move(bytes), shape);
  return absl::OkStatus();
}

absl::Status Inputs::Add(const v1::Port& input, const Shape& shape, const ElementType& type,
                         std::string_view bytes) {
  if (type.datatype != input.datatype()) {
    return Add(input, shape, [&](size_t i) { return type.load(&bytes[i * type.bytes]); });
  }
  request_.AddRaw(input.name(), input.datatype(), std::string(bytes), shape);
  return absl::OkStatus();
}

bool Inputs::TakesTexts(const v1::DescribeResponse& model) {
  return model.has_texts() || (model.inputs_size() == 1 && model.inputs(0).datatype() == "BYTES");
}

int Inputs::CountTexts() const {
  return takes_strings() ? Count(model_.inputs(0)) : request_.message().texts_size();
}

absl::Status Inputs::AddText(const std::string& text, const std::optional<std::string>& pair) {
  if (!IsUtf8(text) || !IsUtf8(pair.value_or("")))
    return Invalid("it is not UTF-8; save the file as UTF-8");
  if (!takes_strings()) return request_.AddText(text, pair).status();
  if (pair) return Invalid("the model takes no pairs of texts");
  AddStrings(model_.inputs(0), Shape(model_.inputs(0).shape().sizes_size(), 1), {text});
  return absl::OkStatus();
}

void Inputs::Finish() {
  int most = 0;
  for (const v1::Input& input : request_.message().inputs()) {
    most = std::max(most, input.sequences_size());
  }
  for (const v1::Input& input : request_.message().inputs()) {
    if (!shared_.contains(input.name()) || input.sequences_size() != 1) continue;
    while (input.sequences_size() < most) {
      request_.AddEncoded(input.name(), input.datatype(), input.sequences(0));
    }
  }
}

}  // namespace ragtime::cli

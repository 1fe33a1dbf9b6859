#include "client/cli/made_up.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/status.h"
#include "client/cli/inputs.h"
#include "proto/limits.h"

namespace ragtime::cli {
namespace {

bool NameHas(const v1::Port& input, const std::string& pattern) {
  return RE2::PartialMatch(input.name(), "(?i)" + pattern);
}

// Whether the input is a KV cache of self-attention. The cache of cross-attention is never empty,
// and so does not count.
bool IsPast(const v1::Port& input) {
  return NameHas(input, R"(^past($|_key|_value|[._]?\d))") && !NameHas(input, "encoder|cross");
}

// In PyTorch's key_padding_mask, true marks the padding.
bool IsMask(const v1::Port& input) { return NameHas(input, "mask") && !NameHas(input, "pad"); }

bool IsLength(const v1::Port& input) {
  return input.datatype().find("INT") != std::string::npos && !NameHas(input, "past") &&
         NameHas(input, "(^|_|seq)len(gth)?s?$");
}

// A decoder that was exported for one token at a time has input_ids of a fixed size.
int64_t StepsOfTokens(const v1::DescribeResponse& model, int64_t length) {
  const auto ids = std::ranges::find(model.inputs(), "input_ids", &v1::Port::name);
  if (ids == model.inputs().end() || ids->shape().sizes_size() != 1) return length;
  return ids->shape().sizes(0) > 0 ? ids->shape().sizes(0) : length;
}

Inputs::Shape ShapeFor(const v1::DescribeResponse& model, const v1::Port& input, int64_t length) {
  Inputs::Shape shape(input.shape().sizes().begin(), input.shape().sizes().end());
  if (IsPast(input)) {
    length = 0;
  } else if (NameHas(input, "mask|position") && !NameHas(input, "encoder")) {
    length = StepsOfTokens(model, length);
  }
  std::ranges::replace(shape, -1, length);
  return shape;
}

Number ValueFor(const v1::DescribeResponse& model, const v1::Port& input, int64_t length) {
  if (IsMask(input)) return 1;
  // Sequences of a fixed size may be shorter than `length`.
  const bool sizes_vary = std::ranges::any_of(model.inputs(), [](const v1::Port& each) {
    return std::ranges::count(each.shape().sizes(), -1) > 0;
  });
  return IsLength(input) && sizes_vary ? length : 0;
}

}  // namespace

absl::Status AddMadeUpSequence(const v1::DescribeResponse& model, int64_t length,
                               client::Request& request) {
  constexpr int64_t kUsualLength = 16;
  if (length == 0) {
    length = model.max_length() > 0 ? std::min(model.max_length(), kUsualLength) : kUsualLength;
  }
  const bool needs_any = !std::ranges::all_of(model.inputs(), &v1::Port::optional);
  Inputs inputs(model, request);
  for (const v1::Port& input : model.inputs()) {
    if (input.optional() && needs_any) continue;
    const ElementType* type = ElementType::Named(input.datatype());
    if (!input.has_shape() || type == nullptr) {
      return Invalid("input {:?} must come from a file", input.name());
    }
    const Inputs::Shape shape = ShapeFor(model, input, length);
    auto bytes = static_cast<double>(type->bytes);
    for (const int64_t size : shape) bytes *= static_cast<double>(size);
    if (bytes > kMaxMessageBytes) {
      return Invalid("input {:?} would take {} bytes", input.name(), bytes);
    }
    const Number value = ValueFor(model, input, length);
    RAGTIME_RETURN_IF_ERROR(Within("input " + Quoted(input.name()),
                                   inputs.Add(input, shape, [value](size_t) { return value; })));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::cli

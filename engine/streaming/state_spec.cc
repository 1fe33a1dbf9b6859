#include "engine/streaming/state_spec.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"

namespace ragtime {
namespace {

absl::StatusOr<Tensor> IdTensor(const HiddenInput& input, std::string_view id) {
  return Dispatch<kIntegers>(input.spec.dtype, [&]<typename T>(T) -> absl::StatusOr<Tensor> {
    uint64_t number = 0;
    if (absl::SimpleAtoi({id.data(), id.size()}, &number) && std::in_range<T>(number)) {
      return Tensor::Of<T>(input.value.shape(), {static_cast<T>(number)});
    }
    return Invalid(
        "the model takes the sequence's id as input {:?}, so it must be a number that "
        "fits {}",
        input.spec.name, DTypeName(input.spec.dtype));
  });
}

absl::StatusOr<Tensor> ControlTensor(const HiddenInput& input, const ChunkPlace& place) {
  if (input.kind == HiddenInput::kId) return IdTensor(input, place.id);
  const bool is_false = (input.kind == HiddenInput::kIsFirst && !place.is_first) ||
                        (input.kind == HiddenInput::kIsLast && !place.is_last);
  return is_false ? input.if_false : input.value;
}

}  // namespace

int StateSpec::state_count() const {
  return static_cast<int>(std::ranges::count(inputs, HiddenInput::kState, &HiddenInput::kind));
}

absl::Status StateSpec::Complete(const ChunkPlace& place, State state,
                                 std::vector<Tensor>& item) const {
  item.reserve(item.size() + inputs.size());
  for (size_t next = 0; const HiddenInput& input : inputs) {
    if (input.kind == HiddenInput::kState) {
      item.push_back(place.is_first ? input.value : state[next++]);
    } else {
      RAGTIME_ASSIGN_OR_RETURN(item.emplace_back(), ControlTensor(input, place));
    }
  }
  return absl::OkStatus();
}

absl::Status StateSpec::Check(State state) const {
  for (size_t next = 0; const HiddenInput& input : inputs) {
    if (input.kind != HiddenInput::kState) continue;
    const absl::Status status = input.spec.Check(state[next++], input.spec.shape);
    if (status.ok()) continue;
    return Within(
        fmt::format("output {:?} cannot be the next chunk's {:?}", input.source, input.spec.name),
        status);
  }
  return absl::OkStatus();
}

std::vector<Tensor> StateSpec::EmptyChunk(const Signature& signature, State state) const {
  std::vector<Tensor> item;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (remembered[i]) {
      item.push_back(state[*remembered[i]]);
      continue;
    }
    Shape shape = signature.inputs[i].shape;
    std::ranges::replace(shape, TensorSpec::kDynamic, 0);
    item.emplace_back(signature.inputs[i].dtype, std::move(shape), Buffer::Adopt(""));
  }
  return item;
}

std::string StateSpec::ToString() const {
  if (kind == kStreamed) {
    return fmt::format("  streamed, with {} tensors of state\n", state_count());
  }
  constexpr const char* kMeanings[] = {"", "whether the chunk is the first",
                                       "whether the chunk is the last", "always true",
                                       "the sequence's id"};
  std::string text;
  for (const HiddenInput& input : inputs) {
    const bool is_state = input.kind == HiddenInput::kState;
    text += fmt::format("  {:<7}{:?}: {} {}, {}\n", is_state ? "state" : "signal", input.spec.name,
                        DTypeName(input.spec.dtype), ragtime::ToString(input.value.shape()),
                        is_state ? "then output " + Quoted(input.source) : kMeanings[input.kind]);
  }
  return text;
}

absl::StatusOr<Tensor> Zeros(DType dtype, Shape shape,
                             const std::shared_ptr<MemoryBudget>& budget) {
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(dtype, std::move(shape), heap, budget));
  std::fill_n(zeros.mutable_data(), zeros.byte_size(), std::byte{0});
  return zeros;
}

}  // namespace ragtime

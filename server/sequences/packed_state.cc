#include "server/sequences/packed_state.h"

#include <cstring>
#include <string>

namespace ragtime {
namespace {

// The rank and the sizes take a word each, and the elements are padded to a whole word.
constexpr int64_t kWord = sizeof(int64_t);

int64_t PaddedBytes(const Tensor& tensor) {
  return (tensor.byte_size() + kWord - 1) / kWord * kWord;
}

}  // namespace

int64_t PackedState::BytesFor(State state) {
  int64_t bytes = 0;
  for (const Tensor& tensor : state) bytes += (1 + tensor.rank()) * kWord + PaddedBytes(tensor);
  return bytes;
}

PackedState::PackedState(State state) : bytes_(BytesFor(state)) {
  std::string bytes;
  bytes.reserve(bytes_);
  for (const Tensor& tensor : state) {
    const int64_t rank = tensor.rank();
    bytes.append(reinterpret_cast<const char*>(&rank), kWord);
    bytes.append(reinterpret_cast<const char*>(tensor.shape().data()), rank * kWord);
    bytes.append(tensor.data<char>(), tensor.byte_size());
    bytes.append(PaddedBytes(tensor) - tensor.byte_size(), '\0');
  }
  buffer_ = Buffer::Adopt(std::move(bytes));
}

std::vector<Tensor> PackedState::Unpack(const StateSpec& spec) const {
  std::vector<Tensor> state;
  int64_t offset = 0;
  const auto read = [&](int64_t* words, int64_t count) {
    std::memcpy(words, buffer_->data() + offset, count * kWord);
    offset += count * kWord;
  };
  for (const HiddenInput& input : spec.inputs) {
    if (input.kind != HiddenInput::kState) continue;
    int64_t rank = 0;
    read(&rank, 1);
    Shape shape(rank);
    read(shape.data(), rank);
    state.emplace_back(input.spec.dtype, std::move(shape), buffer_, offset);
    offset += PaddedBytes(state.back());
  }
  return state;
}

}  // namespace ragtime

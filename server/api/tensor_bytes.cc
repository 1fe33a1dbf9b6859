#include "server/api/tensor_bytes.h"

#include <algorithm>

#include "engine/tensor/strings.h"

namespace ragtime {

Reply TensorBytes::ToReply() && {
  if (!strings) return {size, held_bytes, std::move(source)};
  static constexpr int64_t kBlock = 512;
  const int64_t count = *strings, held = held_bytes;
  return InPieces((count + kBlock - 1) / kBlock, held,
                  [all = std::move(*this), count](int64_t piece, std::string& to) {
                    const Tensor block = all.Read(DType::kString, piece * kBlock,
                                                  std::min(kBlock, count - piece * kBlock));
                    for (int64_t i = 0; i < block.size(); ++i) AppendRecord(StringAt(block, i), to);
                  });
}

Tensor TensorBytes::Read(DType dtype, int64_t first, int64_t count) const {
  std::string bytes(count * ElementBytes(dtype), '\0');
  if (count > 0) source(first * ElementBytes(dtype), absl::MakeSpan(bytes));
  return {dtype, {count}, Buffer::Adopt(std::move(bytes))};
}

TensorBytes ValueBytes(PaddedOutput output, Tensor padding) {
  int64_t size = output.byte_size(), held = 0, text = 0;
  for (const Tensor& sequence : output.sequences()) {
    held += static_cast<int64_t>(sizeof(Tensor)) + sequence.byte_size();
    text += TextBytes(sequence);
  }
  std::optional<int64_t> strings;
  if (output.sequences()[0].dtype() == DType::kString) {
    strings = CountElements(output.shape());
    size = *strings * int64_t{sizeof(uint32_t)} + text;
  }
  return {
      size, held + text,
      [output = std::move(output), padding = std::move(padding)](int64_t offset,
                                                                 absl::Span<char> to) {
        output.WriteValues(padding, offset, {reinterpret_cast<std::byte*>(to.data()), to.size()});
      },
      strings};
}

TensorBytes MaskBytes(const PaddedOutput& output, std::vector<std::vector<bool>> real) {
  const int64_t width = output.mask_shape()[1];
  std::vector<int64_t> lengths;
  for (const Tensor& sequence : output.sequences()) {
    lengths.push_back(sequence.shape()[*output.sequence_axis()]);
  }
  real.resize(lengths.size());
  const int64_t rows = std::ssize(lengths);
  constexpr int64_t kBytesPerRow = sizeof(int64_t) + sizeof(std::vector<bool>);
  return {rows * width, rows * kBytesPerRow,
          [width, lengths = std::move(lengths), real = std::move(real)](int64_t offset,
                                                                        absl::Span<char> to) {
            for (int64_t row = offset / width, step = offset % width; !to.empty();
                 ++row, step = 0) {
              const int64_t count = std::min(std::ssize(to), width - step);
              const int64_t steps = std::clamp<int64_t>(lengths[row] - step, 0, count);
              if (real[row].empty()) {
                std::fill_n(to.begin(), steps, 1);
              } else if (steps > 0) {
                std::copy_n(real[row].begin() + step, steps, to.begin());
              }
              std::fill(to.begin() + steps, to.begin() + count, 0);
              to.remove_prefix(count);
            }
          }};
}

}  // namespace ragtime

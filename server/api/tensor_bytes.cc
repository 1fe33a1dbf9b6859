#include "server/api/tensor_bytes.h"

#include <algorithm>

namespace ragtime {

Tensor TensorBytes::Read(DType dtype, int64_t first, int64_t count) const {
  std::string bytes(count * ElementBytes(dtype), '\0');
  if (count > 0) source(first * ElementBytes(dtype), absl::MakeSpan(bytes));
  return {dtype, {count}, Buffer::Adopt(std::move(bytes))};
}

TensorBytes ValueBytes(PaddedOutput output, Tensor padding) {
  const int64_t size = output.byte_size();
  int64_t held = 0;
  for (const Tensor& sequence : output.sequences()) held += sizeof(Tensor) + sequence.byte_size();
  return {
      size, held,
      [output = std::move(output), padding = std::move(padding)](int64_t offset,
                                                                 absl::Span<char> to) {
        output.WriteValues(padding, offset, {reinterpret_cast<std::byte*>(to.data()), to.size()});
      }};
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

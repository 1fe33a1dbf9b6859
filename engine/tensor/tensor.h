#ifndef RAGTIME_ENGINE_TENSOR_TENSOR_H_
#define RAGTIME_ENGINE_TENSOR_TENSOR_H_

#include <cstddef>
#include <memory>
#include <string>

#include "engine/tensor/arena.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"

namespace ragtime {

// A dense, row-major array at an offset in a buffer. Copies share the buffer. Only whoever
// allocated a tensor writes to it, and only before passing it on.
class Tensor {
 public:
  // Makes an absent tensor, which stands for an omitted input or output.
  Tensor() = default;
  Tensor(DType dtype, Shape shape, std::shared_ptr<Buffer> buffer, int64_t offset = 0)
      : dtype_(dtype), shape_(std::move(shape)), buffer_(std::move(buffer)), offset_(offset) {}

  // Checks the shape, charges the budget, and then allocates, without initialising.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape, Allocator& memory,
                                         const std::shared_ptr<MemoryBudget>& budget = nullptr);

  // Adopts little-endian bytes from outside, after checking that they fill the shape exactly.
  // Strings come as records.
  static absl::StatusOr<Tensor> FromBytes(DType dtype, Shape shape, std::string bytes);

  // There must be one value for each element.
  template <typename T>
  static Tensor Of(const Shape& shape, absl::Span<const T> values) {
    std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    return {kDTypeOf<T>, shape, Buffer::Adopt(std::move(bytes))};
  }

  bool present() const { return buffer_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return CountElements(shape_); }
  int64_t byte_size() const { return size() * ElementBytes(dtype_); }

  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }
  int64_t offset() const { return offset_; }  // In bytes.

  template <typename T = std::byte>
  const T* data() const {
    return reinterpret_cast<const T*>(buffer_->data() + offset_);
  }
  template <typename T = std::byte>
  T* mutable_data() {
    return reinterpret_cast<T*>(buffer_->data() + offset_);
  }

  // Return element `i`, converted to a number. A string is 0. They are too slow for inner loops.
  int64_t IntAt(int64_t i) const;
  double DoubleAt(int64_t i) const;

  // Returns a view of the same memory with another shape.
  Tensor Reshaped(Shape shape) const { return {dtype_, std::move(shape), buffer_, offset_}; }

  // Returns a view of one index of the first axis. The view keeps that axis, with size 1.
  Tensor Row(int64_t index) const;

  // Whether this tensor starts where `other` ends, in the same buffer.
  bool Follows(const Tensor& other) const {
    return buffer_ == other.buffer_ && offset_ == other.offset_ + other.byte_size();
  }

 private:
  DType dtype_ = DType::kUndefined;
  Shape shape_;
  std::shared_ptr<Buffer> buffer_;
  int64_t offset_ = 0;
};

// Tensors are equal if they have the same type, shape and bits.
bool operator==(const Tensor& a, const Tensor& b);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_TENSOR_H_

#include "engine/framework/deferred.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/hash/hash.h"
#include "base/status.h"
#include "engine/tensor/strides.h"
#include "engine/tensor/strings.h"
#include "kernels/f32/transpose.h"
#include "kernels/tiling.h"

namespace ragtime {
namespace {

// A block of this size is still in the L2 cache when it is packed.
constexpr int64_t kBlockBytes = 512 << 10;
// Each block of a transpose takes a pass over its source, so it has a few large blocks.
// The allocator maps blocks of this size, and so gives them back as soon as they are freed.
constexpr int64_t kLeastSlowBlockBytes = 16 << 20;
constexpr int64_t kMostSlowBlocks = 16;

struct Recipe {
  // Writes the bytes from `offset` on. That and their count are multiples of `unit`.
  std::function<absl::Status(int64_t offset, absl::Span<std::byte> to, const WeightBudget&)> fill;
  int64_t unit = 1;
  int depth = 1;
  bool is_slow_by_rows = false;
  Tensor transpose_source;
};

class DeferredBuffer final : public Buffer {
 public:
  DeferredBuffer(std::string identity, int64_t bytes, Recipe recipe)
      : identity_(std::move(identity)), bytes_(bytes), recipe_(std::move(recipe)) {}

  const std::string& identity() const { return identity_; }
  const Recipe& recipe() const { return recipe_; }
  const std::shared_ptr<Buffer>& memory() const { return memory_; }

  // Returns new memory that holds a range of the bytes, as a tensor of this type and shape.
  absl::StatusOr<Tensor> Read(int64_t offset, DType dtype, const Shape& shape,
                              const WeightBudget& budget) {
    RAGTIME_RETURN_IF_ERROR(failure_);
    const int64_t begin = offset / recipe_.unit * recipe_.unit;
    const int64_t end =
        kernels::RoundUp(offset + CountElements(shape) * ElementBytes(dtype), recipe_.unit);
    absl::StatusOr<std::shared_ptr<Buffer>> memory = Buffer::Allocate(end - begin, budget);
    failure_ = memory.status();
    if (memory.ok())
      failure_ = recipe_.fill(begin, absl::MakeSpan((*memory)->data(), end - begin), budget);
    RAGTIME_RETURN_IF_ERROR(failure_);
    return Tensor(dtype, shape, *std::move(memory), offset - begin);
  }

  absl::Status Load(const WeightBudget& budget) {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor all, Read(0, DType::kUint8, {bytes_}, budget));
    memory_ = all.buffer();
    data_ = memory_->data();
    return absl::OkStatus();
  }
  void Unload() {
    memory_ = nullptr;
    data_ = nullptr;
  }
  // Frees the sources of a buffer that will stay loaded.
  void DropRecipe() { recipe_ = {}; }

 private:
  const std::string identity_;
  const int64_t bytes_;
  Recipe recipe_;
  std::shared_ptr<Buffer> memory_;
  absl::Status failure_;
};

// This finds the buffer even once it is loaded.
DeferredBuffer* BufferOf(const Tensor& tensor) {
  return dynamic_cast<DeferredBuffer*>(tensor.buffer().get());
}

Tensor Defer(DType dtype, Shape shape, std::string identity, Recipe recipe) {
  const int64_t bytes = CountElements(shape) * ElementBytes(dtype);
  return {dtype, std::move(shape),
          std::make_shared<DeferredBuffer>(std::move(identity), bytes, std::move(recipe))};
}

int64_t RowBytes(const Tensor& tensor) {
  return CountElements(tensor.shape(), 1) * ElementBytes(tensor.dtype());
}

int64_t BlockRows(const Tensor& tensor) {
  int64_t bytes = kBlockBytes;
  if (IsSlowByRows(tensor))
    bytes = std::max(kLeastSlowBlockBytes, tensor.byte_size() / kMostSlowBlocks);
  if (IsDeferred(tensor)) bytes = std::max(bytes, BufferOf(tensor)->recipe().unit);
  return kernels::CeilDiv(bytes, std::max<int64_t>(RowBytes(tensor), 1));
}

absl::Status VisitBlocks(const Tensor& tensor, int64_t begin, int64_t end, int64_t block_rows,
                         const WeightBudget& budget, VisitRows visit) {
  for (int64_t first = begin; first < end; first += block_rows) {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor rows,
                             ReadRows(tensor, first, std::min(block_rows, end - first), budget));
    RAGTIME_RETURN_IF_ERROR(visit(rows, first));
  }
  return absl::OkStatus();
}

// Copies `count` columns of a matrix, from `first` on, to rows that are `stride` elements apart.
void CopyColumns(const Tensor& matrix, int64_t first, int64_t count, std::byte* to,
                 int64_t stride) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  if (matrix.dtype() == DType::kFloat32) {
    kernels::CopyTransposed({matrix.data<float>() + first, rows, count, columns},
                            {reinterpret_cast<float*>(to), count, rows, stride});
    return;
  }
  const int64_t width = ElementBytes(matrix.dtype());
  CopyStrided({count, rows}, width, matrix.data() + first * width, {1, columns}, to, {stride, 1});
}

// Writes `count` columns of a matrix, from `first` on, as the rows of `to`.
absl::Status ReadColumns(const Tensor& matrix, int64_t first, int64_t count, std::byte* to,
                         const WeightBudget& budget) {
  const int64_t rows = matrix.shape()[0], columns = matrix.shape()[1];
  const int64_t width = ElementBytes(matrix.dtype()), piece = count * width;
  const auto copy_block = [&](const Tensor& block, int64_t row) {
    CopyColumns(block, first, count, to + row * width, rows);
    return absl::OkStatus();
  };
  // A file is read a piece of each row at a time, if that saves more than the calls cost.
  constexpr int64_t kLeastSkippedBytes = 4 << 10;
  if (!IsDeferred(matrix) || BufferOf(matrix)->recipe().unit > 1 ||
      RowBytes(matrix) - piece < kLeastSkippedBytes) {
    return ForEachBlock(matrix, /*step=*/1, budget, copy_block);
  }
  const int64_t block_rows = kernels::CeilDiv(kBlockBytes, piece);
  RAGTIME_ASSIGN_OR_RETURN(const auto pieces, Buffer::Allocate(block_rows * piece, budget));
  for (int64_t row = 0; row < rows; row += block_rows) {
    const int64_t height = std::min(block_rows, rows - row);
    for (int64_t i = 0; i < height; ++i) {
      RAGTIME_RETURN_IF_ERROR(BufferOf(matrix)->recipe().fill(
          matrix.offset() + ((row + i) * columns + first) * width,
          absl::MakeSpan(pieces->data() + i * piece, piece), budget));
    }
    CopyColumns({matrix.dtype(), {height, count}, pieces}, 0, count, to + row * width, rows);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsWorthDeferring(DType dtype, Ints shape) {
  constexpr int64_t kLeastElements = 256;
  return (dtype == DType::kFloat32 || (kHalves | kInt8Types | kSmallTypes).Has(dtype)) &&
         shape.size() >= 2 && CountElements(shape) >= kLeastElements;
}

Tensor DeferRead(DType dtype, Shape shape, std::string name, ReadBytes read) {
  auto fill = [read = std::move(read)](int64_t offset, absl::Span<std::byte> to,
                                       const WeightBudget& /*budget*/) { return read(offset, to); };
  return Defer(dtype, std::move(shape), std::move(name), {.fill = std::move(fill)});
}

Tensor DeferMap(const Tensor& source, DType dtype, const std::string& name, MapRows map) {
  const int64_t row_bytes = CountElements(source.shape(), 1) * ElementBytes(dtype);
  auto fill = [source, row_bytes, map = std::move(map)](int64_t offset, absl::Span<std::byte> to,
                                                        const WeightBudget& budget) {
    const auto map_block = [&](const Tensor& rows, int64_t first) -> absl::Status {
      RAGTIME_ASSIGN_OR_RETURN(const Tensor mapped, map(rows, first, budget));
      std::memcpy(&to[first * row_bytes - offset], mapped.data(), mapped.byte_size());
      return absl::OkStatus();
    };
    return VisitBlocks(source, offset / row_bytes, (offset + std::ssize(to)) / row_bytes,
                       BlockRows(source), budget, map_block);
  };
  return Defer(dtype, source.shape(), fmt::format("{} of {}", name, IdentityOf(source)),
               {.fill = std::move(fill),
                .unit = row_bytes,
                .depth = RecipeDepth(source) + 1,
                .is_slow_by_rows = IsSlowByRows(source)});
}

Tensor DeferTranspose(const Tensor& matrix) {
  if (std::optional<Tensor> source = TransposeSource(matrix)) return *std::move(source);
  const int64_t row_bytes = matrix.shape()[0] * ElementBytes(matrix.dtype());
  auto fill = [matrix, row_bytes](int64_t offset, absl::Span<std::byte> to,
                                  const WeightBudget& budget) {
    return ReadColumns(matrix, offset / row_bytes, std::ssize(to) / row_bytes, to.data(), budget);
  };
  return Defer(matrix.dtype(), {matrix.shape()[1], matrix.shape()[0]},
               "transpose of " + IdentityOf(matrix),
               {.fill = std::move(fill),
                .unit = row_bytes,
                .depth = RecipeDepth(matrix) + 1,
                .is_slow_by_rows = true,
                .transpose_source = matrix});
}

std::optional<Tensor> TransposeSource(const Tensor& matrix) {
  if (!IsDeferred(matrix)) return std::nullopt;
  const Tensor& source = BufferOf(matrix)->recipe().transpose_source;
  // The transpose may have been reshaped since.
  if (!source.present() || matrix.shape() != Shape{source.shape()[1], source.shape()[0]})
    return std::nullopt;
  return source;
}

bool IsDeferred(const Tensor& tensor) {
  return tensor.present() && tensor.buffer()->data() == nullptr && BufferOf(tensor) != nullptr;
}

int RecipeDepth(const Tensor& tensor) {
  return IsDeferred(tensor) ? BufferOf(tensor)->recipe().depth : 0;
}

bool IsSlowByRows(const Tensor& tensor) {
  return IsDeferred(tensor) && BufferOf(tensor)->recipe().is_slow_by_rows;
}

std::string IdentityOf(const Tensor& tensor) {
  const std::string type =
      fmt::format("{} {}", DTypeName(tensor.dtype()), ToString(tensor.shape()));
  if (const DeferredBuffer* buffer = BufferOf(tensor))
    return fmt::format("{} at {} in ({})", type, tensor.offset(), buffer->identity());
  std::string_view bytes(tensor.data<char>(), tensor.byte_size());
  std::string records;
  if (tensor.dtype() == DType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) AppendRecord(StringAt(tensor, i), records);
    bytes = records;
  }
  return fmt::format("{} {:x} {:x}", type, std::hash<std::string_view>()(bytes),
                     absl::Hash<absl::string_view>()({bytes.data(), bytes.size()}));
}

absl::StatusOr<Tensor> ReadRows(const Tensor& tensor, int64_t first, int64_t count,
                                const WeightBudget& budget) {
  Shape shape = tensor.shape();
  shape[0] = count;
  const int64_t offset = tensor.offset() + first * RowBytes(tensor);
  if (IsDeferred(tensor)) return BufferOf(tensor)->Read(offset, tensor.dtype(), shape, budget);
  return Tensor(tensor.dtype(), std::move(shape), tensor.buffer(), offset);
}

absl::StatusOr<Tensor> ReadWhole(const Tensor& tensor, const WeightBudget& budget) {
  DeferredBuffer* buffer = BufferOf(tensor);
  if (buffer == nullptr) return tensor;
  if (IsDeferred(tensor))
    return buffer->Read(tensor.offset(), tensor.dtype(), tensor.shape(), budget);
  return Tensor(tensor.dtype(), tensor.shape(), buffer->memory(), tensor.offset());
}

absl::Status ForEachBlock(const Tensor& tensor, int64_t step, const WeightBudget& budget,
                          VisitRows visit) {
  return VisitBlocks(tensor, 0, tensor.shape()[0], kernels::RoundUp(BlockRows(tensor), step),
                     budget, visit);
}

absl::Status LoadInPlace(const Tensor& tensor, const WeightBudget& budget) {
  if (!IsDeferred(tensor)) return absl::OkStatus();
  RAGTIME_RETURN_IF_ERROR(BufferOf(tensor)->Load(budget));
  BufferOf(tensor)->DropRecipe();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> WithData(absl::Span<const Tensor* const> tensors, const WeightBudget& budget,
                                absl::FunctionRef<absl::StatusOr<Tensor>()> use) {
  std::vector<DeferredBuffer*> loaded;
  absl::Status status;
  for (const Tensor* tensor : tensors) {
    if (status.ok() && tensor != nullptr && IsDeferred(*tensor))
      status = loaded.emplace_back(BufferOf(*tensor))->Load(budget);
  }
  absl::StatusOr<Tensor> result = status.ok() ? use() : status;
  for (DeferredBuffer* buffer : loaded) buffer->Unload();
  return result;
}

}  // namespace ragtime

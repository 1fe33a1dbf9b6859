#include "engine/tensor/batch_layout.h"

#include <cstring>

#include "base/status.h"
#include "engine/tensor/strings.h"

namespace ragtime {

std::vector<int> BatchLayout::LiveItems() const {
  std::vector<int> items;
  items.reserve(size());
  for (int i = 0; i < size(); ++i) {
    if (live(i)) items.push_back(i);
  }
  return items;
}

Ragged AllocateRagged(BatchLayout& layout, DType dtype, absl::FunctionRef<Shape(int item)> shape_of,
                      Allocator& memory) {
  std::vector<Shape> shapes(layout.size());
  std::vector<Charge> charges;
  charges.reserve(layout.size());
  int64_t total = 0;
  const auto reserve = [&](int i) -> absl::Status {
    shapes[i] = shape_of(i);
    RAGTIME_RETURN_IF_ERROR(CheckShape(shapes[i]));
    const int64_t bytes = CountElements(shapes[i]) * ElementBytes(dtype);
    RAGTIME_ASSIGN_OR_RETURN(Charge charge, Charge::Make(layout.item(i).owner, bytes));
    charges.push_back(std::move(charge));
    total += bytes;
    return absl::OkStatus();
  };
  for (int i = 0; i < layout.size(); ++i) {
    if (layout.live(i)) layout.FailUnlessOk(i, reserve(i));
  }

  const absl::StatusOr<std::shared_ptr<Buffer>> buffer = memory.Allocate(total);
  if (buffer.ok()) (*buffer)->Hold(std::move(charges));
  Ragged value(layout.size());
  int64_t offset = 0;
  for (int i = 0; i < layout.size(); ++i) {
    if (layout.live(i)) layout.FailUnlessOk(i, buffer.status());
    if (!layout.live(i)) continue;
    value[i] = Tensor(dtype, std::move(shapes[i]), *buffer, offset);
    offset += value[i].byte_size();
  }
  return value;
}

Ragged Pack(BatchLayout& layout, const Ragged& scattered, Arena& arena) {
  const std::vector<int> items = layout.LiveItems();
  if (items.empty()) return Ragged(layout.size());
  if (scattered[items[0]].dtype() == DType::kString) {
    Ragged value(layout.size());
    for (const int i : items) {
      absl::StatusOr<Tensor> own = WithOwnStrings(scattered[i], arena, layout.item(i).owner);
      layout.FailUnlessOk(i, own.status());
      if (own.ok()) value[i] = *std::move(own);
    }
    return value;
  }
  const auto shape_of = [&](int i) { return scattered[i].shape(); };
  Ragged value = AllocateRagged(layout, scattered[items[0]].dtype(), shape_of, arena);
  for (const int i : items) {
    if (layout.live(i))
      std::memcpy(value[i].mutable_data(), scattered[i].data(), value[i].byte_size());
  }
  return value;
}

}  // namespace ragtime

#include "engine/graph/value_info.h"

#include <fmt/core.h>

namespace ragtime {
namespace {

std::optional<Shape> Numbers(DimSpan dims) {
  Shape numbers;
  for (const Dim& dim : dims) {
    if (!dim.is_number()) return std::nullopt;
    numbers.push_back(dim.number());
  }
  return numbers;
}

}  // namespace

ValueInfo ValueInfo::Of(const Tensor& tensor) {
  if (!tensor.present()) return {};
  return {.dtype = tensor.dtype(),
          .shape = Dims(tensor.shape().begin(), tensor.shape().end()),
          .tensor = &tensor};
}

std::optional<Shape> ValueInfo::StaticShape() const {
  return has_rank ? Numbers(shape) : std::nullopt;
}

std::optional<Dims> ValueInfo::Elements() const {
  if (!has_rank || !(kIndices | kBools).Has(dtype)) return std::nullopt;
  if (!symbolic_values.empty()) return Dims(symbolic_values.begin(), symbolic_values.end());
  const Dim count = NumElements(shape);
  if (!count.is_number() || count.number() > kMaxList) return std::nullopt;
  Dims elements(count.number(), Dim::Unknown());
  for (int i = 0; tensor != nullptr && i < count.number(); ++i) elements[i] = tensor->IntAt(i);
  return elements;
}

std::optional<Shape> ValueInfo::StaticElements() const {
  const std::optional<Dims> elements = Elements();
  return elements ? Numbers(*elements) : std::nullopt;
}

std::string ValueInfo::ToString() const {
  return fmt::format("{} {}", DTypeName(dtype), has_rank ? ragtime::ToString(shape) : "[...]");
}

const ValueInfo& ValueInfos::operator[](size_t i) const {
  static const ValueInfo kLeftOut;
  return i < infos_.size() ? infos_[i] : kLeftOut;
}

}  // namespace ragtime

#include "engine/model/reduction.h"

#include <algorithm>

#include "base/status.h"
#include "engine/sparse/nonzeros.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

// Returns the last axis other than the batch axis, or a negative number if there is none.
int LastAxis(std::optional<int> batch_axis, int rank) {
  return rank - (batch_axis == rank - 1 ? 2 : 1);
}

// Returns the number that `axis` has once the axis `gone` is removed.
std::optional<int> Without(std::optional<int> axis, std::optional<int> gone) {
  if (!axis || axis == gone) return std::nullopt;
  return *axis - (gone && *gone < *axis ? 1 : 0);
}

// Returns the indices along an axis that are not the caller's padding.
std::vector<int64_t> RealIndices(const RealSteps& real, const Shape& shape, int axis) {
  const bool all = real.empty() || real[axis].empty();
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (all || real[axis][i]) indices.push_back(i);
  }
  return indices;
}

template <typename T>
void ReduceLine(const Reduction& reduction, const T* line, int64_t stride, Ints indices, Tensor& to,
                int64_t place) {
  const int64_t length = std::ssize(indices);
  const auto at = [&](int64_t i) { return line[indices[i] * stride]; };
  const auto best = [&] {
    int64_t found = 0;
    for (int64_t i = 1; i < length; ++i) found = Above(at(i), at(found)) ? i : found;
    return found;
  };
  const auto sum = [&](const auto& term) {
    double total = 0;
    for (int64_t i = 0; i < length; ++i) total += term(static_cast<double>(at(i)));
    return total;
  };
  if (reduction.kind == Reduction::kArgmax) {
    to.mutable_data<int64_t>()[place] = length > 0 ? indices[best()] : -1;
    return;
  }
  T& result = to.mutable_data<T>()[place];
  if (length == 0) {
    result = Convert<T>(reduction.if_empty);
  } else if (reduction.kind == Reduction::kMean) {
    result = Convert<T>(sum(std::identity()) / static_cast<double>(length));
  } else if (reduction.kind == Reduction::kScore && reduction.normalize) {
    const auto highest = static_cast<double>(at(best()));
    result = Convert<T>(1 / sum([&](double x) { return std::exp(x - highest); }));
  } else if (reduction.kind == Reduction::kFirst) {
    result = at(0);
  } else if (reduction.kind == Reduction::kLast) {
    result = at(length - 1);
  } else {
    result = at(best());
  }
}

// A line of zeros stays as it is.
template <typename T>
void Normalize(const Lines& lines, Ints indices, T* values) {
  for (int64_t line = 0; line < lines.count; ++line) {
    T* first = values + lines.At(line, 0);
    const int64_t past = lines.length * lines.stride;
    long double squares = 0;
    for (const int64_t i : indices) {
      squares += static_cast<long double>(first[i * lines.stride]) * first[i * lines.stride];
    }
    const long double length = std::sqrt(squares);
    for (int64_t i = 0; length != 0 && i < past; i += lines.stride) first[i] /= length;
  }
}

}  // namespace

std::optional<int> Reduction::Axis(const TensorSpec& output, int rank) const {
  if (kind == kNone) return std::nullopt;
  return pools() ? output.sequence_axis : LastAxis(output.batch_axis, rank);
}

std::optional<int> Reduction::NormalizedAxis(const TensorSpec& output, int rank) const {
  if (!normalize || kind > kLast) return std::nullopt;
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (axis != output.batch_axis && axis != Axis(output, rank)) return axis;
  }
  return std::nullopt;
}

absl::StatusOr<TensorSpec> Reduction::After(TensorSpec output) const {
  if (changes_nothing()) return output;
  const TypeSet types = kind == kMean || normalize ? kFloats : kComputable;
  if (!types.Has(output.dtype)) {
    return Invalid("it is {}, but this reduction takes {}", DTypeName(output.dtype),
                   types.ToString());
  }
  if (pools() && !output.sequence_axis) {
    return Invalid("it has no sequence axis to reduce over{}",
                   output.ambiguous ? ", until the setting sequence_axis:OUTPUT names one" : "");
  }
  if (!output.has_rank) return Invalid("its rank is unknown, so it cannot be reduced");

  const std::optional<int> axis = Axis(output, static_cast<int>(output.shape.size()));
  if (axis && *axis < 0) return Invalid("it is one value for each sequence, and has no last axis");
  if (axis) output.shape.erase(output.shape.begin() + *axis);
  output.batch_axis = Without(output.batch_axis, axis);
  output.sequence_axis = Without(output.sequence_axis, axis);
  if (kind == kArgmax) output.dtype = DType::kInt64;
  if (normalize && kind <= kLast &&
      LastAxis(output.batch_axis, static_cast<int>(output.shape.size())) < 0) {
    return Invalid("it has no axis left to normalise along");
  }
  if (part == kAllValues) return output;
  if (kind > kLast) return Invalid("an argmax has no non-zeros to look for");
  TensorSpec list = {output.name, output.dtype, true, {TensorSpec::kDynamic}, std::nullopt, 0};
  if (part == kNonzeroIndices) {
    list.dtype = DType::kInt64;
    list.shape.push_back(std::ssize(output.SequenceShape()));
  }
  return list;
}

absl::StatusOr<Tensor> Reduction::Apply(const TensorSpec& output, const Tensor& result,
                                        const RealSteps& real, Allocator& memory,
                                        const std::shared_ptr<MemoryBudget>& budget) const {
  if (!changes_nothing() && result.rank() != std::ssize(output.shape)) {
    return Invalid("output {:?} has shape {}, but should have {}", output.name,
                   ToString(result.shape()), ToString(output.shape));
  }
  if (result.dtype() == DType::kString) return WithOwnStrings(result, memory, budget);
  const std::optional<int> axis = Axis(output, result.rank());
  if (part != kAllValues) {
    const Reduction dense = {kind, normalize, if_empty};
    RAGTIME_ASSIGN_OR_RETURN(
        const Tensor all,
        dense.changes_nothing() ? result : dense.Apply(output, result, real, memory, budget));
    RealSteps remaining = real;
    if (axis && !real.empty()) remaining.erase(remaining.begin() + *axis);
    return FindNonzeros(all, Without(output.batch_axis, axis), remaining, part, memory, budget);
  }
  Shape shape = result.shape();
  if (axis) shape.erase(shape.begin() + *axis);
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor reduced,
      Tensor::Allocate(kind == kArgmax ? DType::kInt64 : result.dtype(), shape, memory, budget));
  if (reduced.size() == 0) return reduced;
  if (axis) {
    const Lines lines(result.shape(), *axis);
    const std::vector<int64_t> indices = RealIndices(real, result.shape(), *axis);
    Dispatch<kComputable>(result.dtype(), [&]<typename T>(T) {
      for (int64_t line = 0; line < lines.count; ++line) {
        ReduceLine(*this, result.data<T>() + lines.At(line, 0), lines.stride, indices, reduced,
                   line);
      }
    });
  } else {
    std::copy_n(result.data(), result.byte_size(), reduced.mutable_data());
  }
  const std::optional<int> scaled = NormalizedAxis(output, result.rank());
  const std::optional<int> scaled_now = Without(scaled, axis);
  if (scaled && scaled_now && result.size() > 0) {
    const std::vector<int64_t> indices = RealIndices(real, result.shape(), *scaled);
    Dispatch<kFloats>(reduced.dtype(), [&]<typename T>(T) {
      Normalize(Lines(shape, *scaled_now), indices, reduced.mutable_data<T>());
    });
  }
  return reduced;
}

}  // namespace ragtime

#include "engine/onnx/copies.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

absl::StatusOr<Tensor> CopyFinder::Original(const Tensor& weights) {
  constexpr int64_t kLeastBytes = 16 << 10;
  // This bounds the work for weights that are mostly zeros, and so all have the same sample.
  constexpr size_t kMostAlike = 2;
  if (weights.byte_size() < kLeastBytes) return weights;
  RAGTIME_ASSIGN_OR_RETURN(const std::string sample, Sample(weights));
  std::vector<Tensor>& alike = originals_[sample];
  for (const Tensor& earlier : alike) {
    RAGTIME_ASSIGN_OR_RETURN(const bool is_copy, AreEqual(earlier, weights));
    if (is_copy) return earlier;
    if (earlier.rank() != 2 || weights.rank() != 2) continue;
    // The matrix with fewer rows takes fewer reads to transpose.
    RAGTIME_ASSIGN_OR_RETURN(const bool is_transpose,
                             earlier.shape()[0] < weights.shape()[0]
                                 ? AreEqual(DeferTranspose(earlier), weights)
                                 : AreEqual(DeferTranspose(weights), earlier));
    if (is_transpose) return DeferTranspose(earlier);
  }
  if (alike.size() < kMostAlike) alike.push_back(weights);
  return weights;
}

// Returns the type, the size and a few elements, all of which a matrix shares with its transpose.
absl::StatusOr<std::string> CopyFinder::Sample(const Tensor& weights) const {
  constexpr int64_t kSamples = 6;
  const int64_t columns = CountElements(weights.shape(), 1);
  const int64_t diagonal = std::min(weights.shape()[0], columns);
  const Tensor elements = weights.Reshaped({weights.size()});
  std::string sample = fmt::format("{} {} ", DTypeName(weights.dtype()), weights.size());
  for (int64_t i = 0; i <= kSamples; ++i) {
    const int64_t index =
        i < kSamples ? diagonal * i / kSamples * (columns + 1) : weights.size() - 1;
    RAGTIME_ASSIGN_OR_RETURN(const Tensor element, ReadRows(elements, index, 1, budget_));
    sample.append(element.data<char>(), element.byte_size());
  }
  return sample;
}

absl::StatusOr<bool> CopyFinder::AreEqual(const Tensor& a, const Tensor& b) const {
  if (a.shape() != b.shape()) return false;
  const absl::Status differ = absl::CancelledError();
  const auto compare = [&](const Tensor& rows, int64_t first) -> absl::Status {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor others, ReadRows(b, first, rows.shape()[0], budget_));
    return rows == others ? absl::OkStatus() : differ;
  };
  const absl::Status status = ForEachBlock(a, /*step=*/1, budget_, compare);
  if (status == differ) return false;
  RAGTIME_RETURN_IF_ERROR(status);
  return true;
}

}  // namespace ragtime

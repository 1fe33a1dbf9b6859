#include "server/api/classification.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

absl::StatusOr<Classes> Classes::Of(const TensorBytes& values, DType dtype, int64_t rows,
                                    uint64_t count, std::shared_ptr<const Labels> labels) {
  constexpr int64_t kMostClasses = 1 << 18;
  constexpr int64_t kBlock = 1 << 10;
  if (!kNumbers.Has(dtype)) return Invalid("{} cannot be classified", DTypeName(dtype));
  if (labels != nullptr) RAGTIME_RETURN_IF_ERROR(labels->status());
  const int64_t width = values.size / ElementBytes(dtype) / std::max<int64_t>(rows, 1);
  Classes result;
  result.labels_ = std::move(labels);
  result.per_row_ = static_cast<int64_t>(std::min<uint64_t>(count, width));
  result.are_integers_ = kIntegers.Has(dtype);
  if (rows * result.per_row_ > kMostClasses) {
    return Exhausted("{} classes are past the limit of {}", rows * result.per_row_, kMostClasses);
  }

  // A tie goes to the lower index, and NaN comes last.
  const auto is_better = [](const Class& a, const Class& b) {
    const auto key = [](const Class& each) {
      const bool is_nan = std::isnan(each.score);
      return std::tuple(is_nan, is_nan ? 0 : -each.score, each.index);
    };
    return key(a) < key(b);
  };
  std::vector<Class> best;  // This is a heap, with the worst on top.
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < width; first += kBlock) {
      const Tensor block = values.Read(dtype, row * width + first, std::min(kBlock, width - first));
      for (int64_t i = 0; i < block.size(); ++i) {
        best.push_back({block.DoubleAt(i), first + i});
        std::ranges::push_heap(best, is_better);
        if (std::ssize(best) <= result.per_row_) continue;
        std::ranges::pop_heap(best, is_better);
        best.pop_back();
      }
    }
    std::ranges::sort_heap(best, is_better);
    result.classes_->insert(result.classes_->end(), best.begin(), best.end());
    best.clear();
  }
  return result;
}

std::string Classes::operator[](int64_t place) const {
  const auto [score, index] = (*classes_)[place];
  std::string text = fmt::format("{:.{}f}:{}", score, are_integers_ ? 0 : 6, index);
  if (labels_ == nullptr || index >= std::ssize(**labels_) || (**labels_)[index].empty())
    return text;
  return text + ":" + (**labels_)[index];
}

Reply Classes::RawBytes() const {
  return InPieces(size(), held_bytes(), [classes = *this](int64_t place, std::string& to) {
    const std::string text = classes[place];
    const auto size = static_cast<uint32_t>(text.size());
    to.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
  });
}

}  // namespace ragtime

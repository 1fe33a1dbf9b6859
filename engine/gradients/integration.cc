#include "engine/gradients/integration.h"

#include "base/status.h"
#include "engine/gradients/gradient_model.h"
#include "engine/tensor/nans.h"

namespace ragtime {

void Integration::AddItems(const Item& sequence, const Tensor& element,
                           std::vector<Item>& items) const {
  const size_t own = sequence.size() - GradientModelInput::kCount;
  for (int64_t i = 0; i <= points_; ++i) {
    const double scale = i == 0 ? 0 : (static_cast<double>(i) - 0.5) / static_cast<double>(points_);
    Item& item = items.emplace_back(sequence);
    item[own + GradientModelInput::kElement] = element;
    item[own + GradientModelInput::kScale] = Tensor::Of<double>({}, {scale});
  }
}

absl::StatusOr<Tensor> Integration::Mean(absl::Span<const Tensor> scores) const {
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor mean,
                           Tensor::Allocate(scores[0].dtype(), scores[0].shape(), heap));
  Dispatch<kFloats>(mean.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0, count = mean.size(); i < count; ++i) {
      double sum = 0;
      for (const Tensor& point : scores.subspan(1)) sum += point.data<T>()[i];
      mean.mutable_data<T>()[i] = static_cast<T>(sum / static_cast<double>(points_));
    }
  });
  return WithPlainNans(std::move(mean), heap, nullptr);
}

}  // namespace ragtime

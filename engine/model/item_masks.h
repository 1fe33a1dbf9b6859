// Reads the masks that come with one item, and cuts its padding off.

#ifndef RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_
#define RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

int64_t SizeOf(const SizeSum& sum, const Item& item);

// Whether each step of the item is real, going by this mask.
std::vector<bool> ReadMask(const Signature& signature, const Mask& mask, const Item& item);

// The first `length` steps of a tensor along one axis. They are copied only if they lie apart.
absl::StatusOr<Tensor> FirstSteps(const Tensor& tensor, int axis, int64_t length);

// Cuts the item's inputs after the mask's last real step, if the model allows it, and returns
// whether it did. An item with no real step stays whole, since a model may need one to run.
absl::StatusOr<bool> CutPadding(const Model& model, const Mask& mask, Item& item);

// What is left of an item's padding once the trailing part has been cut: that at the start or in
// the middle, and all that a model of fixed length must compute. The signature must outlive it.
class ItemMasks {
 public:
  ItemMasks(const Signature& signature, const Item& item);

  bool empty() const { return left_.empty(); }

  // Which steps are real along an axis of this size. Empty if all are.
  std::vector<bool> Along(int output, int axis, int64_t size) const;
  // The same for each axis of a result.
  RealSteps OfOutput(int output, const Shape& shape) const;

  // Fails if there may be padding along this axis of the output, but where cannot be told.
  absl::Status CheckReducible(const Signature& signature, int output, int axis) const;

 private:
  struct Left {
    const Mask* mask;
    std::vector<bool> real;
    bool fits;  // Whether the mask is certain, and as wide as the inputs that it is for.
  };

  std::vector<Left> left_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_

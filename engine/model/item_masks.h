// Reads the masks that come with one item, and cuts its padding off.

#ifndef RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_
#define RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

// Returns what the sizes add up to in this item.
int64_t SizeOf(const SizeSum& sum, const Item& item);

// Returns whether each step of the item is real, according to this mask.
std::vector<bool> ReadMask(const Signature& signature, const Mask& mask, const Item& item);
// Returns the result of ReadMask for each of the signature's masks.
std::vector<std::vector<bool>> ReadMasks(const Signature& signature, const Item& item);

// Returns the first `length` steps along one axis. They are copied only if they are not contiguous.
absl::StatusOr<Tensor> FirstSteps(const Tensor& tensor, int axis, int64_t length);

// Cuts the item's inputs after the mask's last real step, if the model allows it, and returns
// whether it did. An item with no real step stays whole, since a model may need one to run.
// `real` is the result of ReadMask for the item.
absl::StatusOr<bool> CutPadding(const Model& model, const Mask& mask, const std::vector<bool>& real,
                                Item& item);

// The padding that is still in an item after CutPadding. That is any padding at the start or in the
// middle, and all of it if the model has a fixed length. The signature must outlive this object.
class ItemMasks {
 public:
  // `readings` is the result of ReadMasks for the item.
  ItemMasks(const Signature& signature, const Item& item, std::vector<std::vector<bool>> readings);

  bool empty() const { return remaining_.empty(); }

  // Returns which steps are real along an output's axis of this size, or nothing if all are.
  std::vector<bool> Along(int output, int axis, int64_t size) const;
  // Returns the same for each axis of a result.
  RealSteps OfOutput(int output, const Shape& shape) const;
  // Returns the index of the first or the last real step along an output's axis, if there is one
  // and it can be told without the axis's size. A negative index counts from the end.
  std::optional<int64_t> OutermostRealStep(int output, int axis, bool last) const;

  // Fails if this axis of the output may have padding at positions that are not known.
  absl::Status CheckReducible(const Signature& signature, int output, int axis) const;

 private:
  struct RemainingPadding {
    const Mask* mask;
    std::vector<bool> real;
    bool fits;  // Whether the mask is certain, and as wide as the inputs that it is for.
  };

  std::vector<RemainingPadding> remaining_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_ITEM_MASKS_H_

// The parts from which the operators of ai.onnx.ml are expanded.

#ifndef RAGTIME_ENGINE_LOWERING_ML_PARTS_H_
#define RAGTIME_ENGINE_LOWERING_ML_PARTS_H_

#include "engine/lowering/expansion.h"

namespace ragtime {

// These operators give one list under several names, one for each type. This returns the list that
// the node has, as a tensor of one axis. It is absent if they are all missing or empty.
Tensor ListAttribute(Expansion& e, std::initializer_list<std::string> names);
inline int64_t LengthOf(const Tensor& list) { return list.present() ? list.size() : 0; }

// Returns a constant with the list's elements, in this shape. The list may be absent, which is an
// error, as is a shape that it does not fill. One size may be -1.
ValueId ListInShape(Expansion& e, const Tensor& list, std::string_view name, Shape shape);

// Returns input 0 as a matrix of this type. A list is one row.
ValueId FeatureRows(Expansion& e, DType dtype = DType::kFloat32);

// Returns the place of each element of `x` in `keys`, or the count of keys if it is none of them.
// Of equal keys, the last counts.
ValueId PlacesIn(Expansion& e, ValueId x, const Tensor& keys);

enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };  // ONNX's numbers.

PostTransform ReadPostTransform(Expansion& e);
ValueId Transformed(Expansion& e, ValueId scores, PostTransform transform);

// Returns, for each row, the label of the first of its highest scores.
ValueId BestLabels(Expansion& e, const Tensor& labels, ValueId scores);
// Takes a column of scores, and returns the second label for each that is above `threshold`.
ValueId BinaryLabels(Expansion& e, const Tensor& labels, ValueId scores, float threshold);
// Returns the columns `total` - scores and scores.
ValueId WithComplement(Expansion& e, ValueId scores, float total);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_ML_PARTS_H_

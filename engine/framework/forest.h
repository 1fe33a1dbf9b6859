// The tables of a ragtime.Forest, which the lowerings of ONNX's tree ensembles build and check.
//
// The operator walks each row of input 0 down each tree, and aggregates the weights of its leaves
// by target. Its attributes are "trees", "features", "slot_bits" and "aggregate".
//
// A step of a walk is one comparison of integers. For that, a row is first turned into a row of
// keys, which are ordered as its numbers are. Its slots are, in this order:
//   one for each target       the leaves whose only weight is for that target read it;
//   one for empty leaves      those that have no weight;
//   one for lists             the leaves that have several;
//   one for each of kSources  the branches read these.
// The leaves' slots hold 0, which is above no threshold. So a walk stays at its leaf without a
// test, and a leaf's threshold is free to hold its weight.

#ifndef RAGTIME_ENGINE_FRAMEWORK_FOREST_H_
#define RAGTIME_ENGINE_FRAMEWORK_FOREST_H_

#include <bit>
#include <cstdint>
#include <type_traits>

namespace ragtime::ops {

inline constexpr const char* kForest = "ragtime.Forest";

// The keys are UINT32 if the rows are FP32 and every link fits 32 bits, and otherwise UINT64.
struct ForestInput {
  enum {
    kX,
    kNodes,    // A ForestNode for every two keys. The roots come first.
    kWeights,  // A LeafWeight for every two keys.
    kSources,  // In INT64, twice the feature of a slot, plus 1 if a NaN there passes every test.
    kBases,    // In FP64, what is added to each target.
  };
};

enum class Aggregate { kAverage, kSum, kMin, kMax };  // The numbers are ONNX's.

struct ForestSlots {
  int64_t for_empty_leaves() const { return targets; }
  int64_t for_lists() const { return targets + 1; }
  int64_t first_for_branches() const { return targets + 2; }

  int64_t targets;
};

// The float that has as many bits as a key.
template <typename Key>
using KeyFloat = std::conditional_t<sizeof(Key) == 4, float, double>;

// Neighbouring numbers have neighbouring keys, and both zeros have the same.
template <typename Key>
Key KeyOf(KeyFloat<Key> number) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  const auto bits = std::bit_cast<Key>(number);
  const Key negative = 0 - bits / kSign;  // All ones or all zeros. A branch would be mispredicted.
  return kSign + (((bits & ~kSign) ^ negative) - negative);
}

// A row goes on to the node `left`, or to the one after that if its key in `slot` is above the
// threshold. A leaf is its own left.
template <typename Key>
struct ForestNode {
  Key threshold;  // In a leaf, the bits of its weight, or the place of its list in kWeights.
  Key link;       // left << slot_bits | slot
};

template <typename Key>
struct LeafWeight {
  KeyFloat<Key> weight;
  Key target : 31;
  Key is_last : 1;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_FOREST_H_

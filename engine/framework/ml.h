// The operators that the lowerings of ai.onnx.ml and of TfIdfVectorizer make. Their tables are
// constants that those lowerings have built and checked.

#ifndef RAGTIME_ENGINE_FRAMEWORK_ML_H_
#define RAGTIME_ENGINE_FRAMEWORK_ML_H_

#include <cstdint>

namespace ragtime::ops {

// Returns the place of each element of input 0 in input 1, which is a sorted list of distinct keys.
// An element that is none of them gets the length of that list.
inline constexpr const char* kFindKeys = "ragtime.FindKeys";

// Counts the n-grams in each row of token numbers, which are below the attribute "tokens". Input 1
// is a trie, as the sorted list of its edges. An edge is state * tokens + token. The root is state
// 0, and edge i leads to the state i + 1. Input 2 has the column that each edge counts in, or -1.
// The other attributes are "columns" and TfIdfVectorizer's "max_skip_count".
inline constexpr const char* kCountNgrams = "ragtime.CountNgrams";

// Returns the squared distance of each row of input 0 from each column of input 1.
inline constexpr const char* kSquaredDistances = "ragtime.SquaredDistances";

// Takes, for each pair of "classes" i < j, the probability of i given that it is one of the two.
// Returns the probability of each class.
inline constexpr const char* kCouplePairs = "ragtime.CouplePairs";

// Walks each row of input 0 down each tree, and aggregates the weights of its leaves by target. The
// attributes are "trees", "features", "aggregate", and "is_plain", which says that all tests are
// kGreater.
inline constexpr const char* kForest = "ragtime.Forest";

struct ForestInput {
  enum {
    kX,
    kNodes,    // The bytes of a ForestNode<T> each. The roots come first.
    kWeights,  // The bytes of a LeafWeight<T> each.
    kSets,     // The members of each set, and then NaN.
    kBases,    // In FP64, what is added to each target.
  };
};

enum class Aggregate { kAverage, kSum, kMin, kMax };  // The numbers are ONNX's.

// A row goes on to the node `left`, or to the one after that if it passes the test. A leaf is its
// own left, and no row passes its test, so a walk needs no branch to end.
template <typename T>
struct ForestNode {
  enum Test { kGreater, kNotEqual, kNotInSet, kAlways };

  T threshold;
  int32_t feature;
  int32_t left;
  uint32_t nan_passes : 1;
  uint32_t test : 2;
  uint32_t first : 29;  // The place of a leaf's first weight, or of a set's first member.
};

template <typename T>
struct LeafWeight {
  T weight;
  uint32_t target : 31;  // A leaf without weights has one for the target after the last.
  uint32_t is_last : 1;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_ML_H_

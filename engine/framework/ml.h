// The operators that the lowerings of ai.onnx.ml and of TfIdfVectorizer make. Their tables are
// constants that those lowerings have built and checked.

#ifndef RAGTIME_ENGINE_FRAMEWORK_ML_H_
#define RAGTIME_ENGINE_FRAMEWORK_ML_H_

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

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_FRAMEWORK_ML_H_

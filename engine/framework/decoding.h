// The operators that only a decoder's plans have, and what they see of the generation that an item
// belongs to. engine/decoder makes these nodes.

#ifndef RAGTIME_ENGINE_FRAMEWORK_DECODING_H_
#define RAGTIME_ENGINE_FRAMEWORK_DECODING_H_

#include <cstdint>
#include <string>
#include <vector>

namespace ragtime {

// An item's tensors stay immutable. What changes from step to step lives here. Running a step again
// writes the same values to the same places, so one that fails or is stopped does no harm.
class Decoding {
 public:
  virtual ~Decoding() = default;

  // Takes the logits of one of the positions that the step wants, and returns the token to follow
  // it. `scratch` has room for twice as many floats. Calls for different rows may run at once.
  virtual int32_t ReadLogits(int64_t row, const float* logits, int64_t count, float* scratch) = 0;

  // Each page has the keys and values of kernels::kPageTokens tokens, for all layers and heads.
  std::vector<float*> pages;
  int64_t past = 0;  // The step's tokens come after this many.
  // These have the keys and values that cross-attention reads.
  std::vector<float*> source_pages;
  int64_t source_length = 0;
};

namespace ops {

// Adds its keys and values to the item's pages, and lets each query attend to all tokens up to its
// own. Without keys and values, it is cross-attention. The output is [1, tokens, heads * size].
//
// Each of the first three inputs has a row for each token. Its heads lie side by side, from the
// column that the attribute "columns" gives for that input, in rows as wide as "widths" says.
inline constexpr const char* kCachedAttention = "ragtime.CachedAttention";

struct CachedAttentionInput {
  enum {
    kQueries,
    kKeys,
    kValues,
    kBias,  // It is broadcast to [1, heads, tokens, keys].
    // These rotate the queries and the keys, by pairs of features that lie half a head apart. Each
    // has a row for each token, with a value for each feature or else for each pair.
    kCosines,
    kSines,
    kCount
  };
};

// Writes the keys and values of one cross-attention, which are [1, heads, tokens, size], to the
// item's source pages. Its output is the number of tokens.
inline constexpr const char* kStoreSource = "ragtime.StoreSource";

// Both of those have these attributes: "key_heads", "key_size", "value_size", "bf16", and "offset",
// which is the place of the layer's first head in each page, in floats.

// Returns the last rows of input 0, as [1, rows, width]. Input 1 says how many.
inline constexpr const char* kLastRows = "ragtime.LastRows";

// Returns what Decoding::ReadLogits gives for each row.
inline constexpr const char* kChooseTokens = "ragtime.ChooseTokens";

// Multiplies the same rows by several constant matrices, with an output for each. The rows are
// quantised once, and the threads meet once, which counts in a step of few rows.
//
// The attribute "product" names the operator of all the products, as fused.h describes them. Each
// has BlockInput::kCount inputs, of which only the first product has kX, and has its attributes
// under its prefix. A residual has the shape of its output.
//
// One more input, of factors, may follow. With the attribute "epsilon" the rows are then
// RmsNorm(x, factors), and otherwise gate(x) * factors, where "gate" is a kernels::Activation.
inline constexpr const char* kProjections = "ragtime.Projections";
inline std::string ProjectionPrefix(int product) { return std::to_string(product) + "_"; }

// Divides each row by its root mean square, and multiplies it by input 1.
inline constexpr const char* kRmsNorm = "ragtime.RmsNorm";

}  // namespace ops
}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_DECODING_H_

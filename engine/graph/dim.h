// Sizes that may be symbolic.

#ifndef RAGTIME_ENGINE_GRAPH_DIM_H_
#define RAGTIME_ENGINE_GRAPH_DIM_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace ragtime {

// An integer, as far as it is known: a number, a number times some symbols, or unknown. A symbol
// stands for a size, so it is never negative.
//
// Shape rules are written once, over Dims. At load they see symbols, and at run time only numbers.
// Arithmetic saturates, and what it cannot express is unknown.
class Dim {
 public:
  // Flags for what a Dim varies with. Arithmetic passes them on to its result, so they show which
  // axes of an output are its batch axis and its sequence axis.
  enum Source : uint8_t { kBatch = 1, kSequence = 2, kData = 4, kOtherAxis = 8 };
  using SymbolId = uint32_t;

  Dim(int64_t number = 0) : factor_(number) {}  // NOLINT(google-explicit-constructor)
  static Dim Unknown(uint8_t sources = kData);
  static Dim Symbol(SymbolId id, uint8_t sources);  // `id` is at least 1.

  bool is_number() const { return sources_ == 0; }
  bool is_unknown() const { return !is_number() && symbols_[0] == 0; }
  bool is_size() const { return !is_unknown() && factor_ >= 0; }  // Certainly not negative.
  int64_t number() const { return factor_; }
  uint8_t sources() const { return sources_; }

  // True only if the two are certainly equal. An unknown Dim equals nothing, not even itself.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.factor_ == b.factor_ && a.symbols_ == b.symbols_ && !a.is_unknown() && !b.is_unknown();
  }
  // True only if the two are different numbers.
  friend bool DefinitelyUnequal(const Dim& a, const Dim& b) {
    return a.is_number() && b.is_number() && a.factor_ != b.factor_;
  }

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);  // Truncates.

  // Returns text such as "12", "384*s1" or "?".
  std::string ToString() const;

 private:
  int64_t factor_;
  std::array<SymbolId, 3> symbols_ = {};  // In descending order. An unused slot holds 0.
  uint8_t sources_ = 0;
};

using Dims = absl::InlinedVector<Dim, 5>;
using DimSpan = absl::Span<const Dim>;

// Identifies a minibatch layout at load. Values with the same id have the same items. A constant
// has kNoLayout, and can be combined with a value of any layout.
using BatchLayoutId = int;
inline constexpr BatchLayoutId kNoLayout = 0;
inline constexpr BatchLayoutId kInputsLayout = 1;
inline constexpr BatchLayoutId kFirstNested = 2;

// Hands out new symbols, and new ids for nested minibatch layouts.
class Symbols {
 public:
  Dim Fresh(uint8_t sources) { return Dim::Symbol(++last_, sources); }

  BatchLayoutId AddNestedLayout(const Dim& sequences) {
    counts_.push_back(sequences);
    return kFirstNested + static_cast<BatchLayoutId>(counts_.size()) - 1;
  }
  // Returns how many sequences each item of the outer layout has in the nested one.
  const Dim& SequencesIn(BatchLayoutId nested) const { return counts_[nested - kFirstNested]; }

 private:
  Dim::SymbolId last_ = 0;
  std::vector<Dim> counts_;
};

Dim NumElements(DimSpan dims);

// False if two shapes certainly differ.
bool MayEqual(DimSpan a, DimSpan b);

// Takes two Dims that must be equal, and returns the better known: a number before a symbol, and a
// symbol before an unknown.
inline Dim MergeDims(const Dim& a, const Dim& b) { return b.is_number() || a.is_unknown() ? b : a; }

// The shape of an elementwise result, by NumPy's rules.
absl::StatusOr<Dims> Broadcast(DimSpan a, DimSpan b);

// Fails if `from` certainly cannot be broadcast to exactly `to`.
absl::Status CheckBroadcastsTo(DimSpan from, DimSpan to);

std::string ToString(DimSpan dims);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRAPH_DIM_H_

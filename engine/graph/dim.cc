#include "engine/graph/dim.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/status.h"

namespace ragtime {
namespace {

int64_t Saturated(bool negative) {
  return negative ? std::numeric_limits<int64_t>::min() : std::numeric_limits<int64_t>::max();
}

Dim UnknownFrom(const Dim& a, const Dim& b) { return Dim::Unknown(a.sources() | b.sources()); }

}  // namespace

Dim Dim::Unknown(uint8_t sources) { return Symbol(0, sources); }

Dim Dim::Symbol(SymbolId id, uint8_t sources) {
  Dim dim = 1;
  dim.symbols_[0] = id;
  dim.sources_ = sources != 0 ? sources : uint8_t{kData};
  return dim;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a == 0) return b;
  if (b == 0) return a;
  if (a.is_unknown() || b.is_unknown() || a.symbols_ != b.symbols_) return UnknownFrom(a, b);
  Dim sum = a;
  if (__builtin_add_overflow(a.factor_, b.factor_, &sum.factor_)) {
    sum.factor_ = Saturated(a.factor_ < 0);
  }
  return sum.factor_ == 0 ? Dim(0) : sum;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return 0;
  if (a.is_unknown() || b.is_unknown()) return UnknownFrom(a, b);
  Dim product;
  if (__builtin_mul_overflow(a.factor_, b.factor_, &product.factor_)) {
    product.factor_ = Saturated((a.factor_ < 0) != (b.factor_ < 0));
  }
  product.sources_ = a.sources_ | b.sources_;
  if (product.is_number()) return product;

  constexpr size_t kMost = std::tuple_size_v<decltype(a.symbols_)>;
  std::array<Dim::SymbolId, 2 * kMost> all;
  std::ranges::merge(a.symbols_, b.symbols_, all.begin(), std::greater());
  if (all[kMost] != 0) return UnknownFrom(a, b);
  std::copy_n(all.begin(), kMost, product.symbols_.begin());
  return product;
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == -1) return a * -1;
  if (b == 0 || a.is_unknown() || b.is_unknown()) return UnknownFrom(a, b);
  if (a.is_number() && b.is_number()) return a.factor_ / b.factor_;
  if (b.factor_ < 0 || a.factor_ % b.factor_ != 0) return UnknownFrom(a, b);

  Dim quotient = a;
  quotient.factor_ /= b.factor_;
  for (const Dim::SymbolId symbol : b.symbols_) {
    if (symbol == 0) break;
    auto* found = std::ranges::find(quotient.symbols_, symbol);
    if (found == quotient.symbols_.end()) return UnknownFrom(a, b);
    std::shift_left(found, quotient.symbols_.end(), 1);
    quotient.symbols_.back() = 0;
  }
  if (quotient.symbols_[0] == 0) return quotient.factor_;
  // Dividing by the batch size leaves something that no longer varies with it.
  if (b.sources_ == Dim::kBatch && a.sources_ != Dim::kBatch) quotient.sources_ &= ~Dim::kBatch;
  return quotient;
}

std::string Dim::ToString() const {
  if (is_unknown()) return "?";
  std::string text = is_number() || factor_ != 1 ? std::to_string(factor_) : "";
  for (const SymbolId symbol : symbols_) {
    if (symbol != 0) text += fmt::format("{}s{}", text.empty() ? "" : "*", symbol);
  }
  return text;
}

Dim NumElements(DimSpan dims) {
  Dim product = 1;
  for (const Dim& dim : dims) product = product * dim;
  return product;
}

bool MayEqual(DimSpan a, DimSpan b) {
  return std::ranges::equal(a, b,
                            [](const Dim& x, const Dim& y) { return !DefinitelyUnequal(x, y); });
}

absl::StatusOr<Dims> Broadcast(DimSpan a, DimSpan b) {
  const DimSpan longer = a.size() >= b.size() ? a : b;
  const DimSpan shorter = a.size() >= b.size() ? b : a;
  Dims result(longer.begin(), longer.end());
  Dim* size = result.end() - shorter.size();
  for (const Dim& other : shorter) {
    if (*size == 1) {
      *size = other;
    } else if (other != 1 && other != *size) {
      if (DefinitelyUnequal(*size, other)) {
        return Invalid("cannot broadcast {} with {}", ToString(a), ToString(b));
      }
      // Of two different symbols, either may turn out to be 1.
      if (!size->is_number()) *size = other.is_number() ? other : UnknownFrom(*size, other);
    }
    ++size;
  }
  return result;
}

absl::Status CheckBroadcastsTo(DimSpan from, DimSpan to) {
  const auto fits = [](const Dim& a, const Dim& b) { return a == 1 || !DefinitelyUnequal(a, b); };
  if (from.size() > to.size() || !std::ranges::equal(from, to.last(from.size()), fits)) {
    return Invalid("cannot broadcast {} to {}", ToString(from), ToString(to));
  }
  return absl::OkStatus();
}

std::string ToString(DimSpan dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + dim.ToString();
  return "[" + text + "]";
}

}  // namespace ragtime

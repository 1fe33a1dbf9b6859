#ifndef RAGTIME_ENGINE_INSPECT_SAVINGS_H_
#define RAGTIME_ENGINE_INSPECT_SAVINGS_H_

#include <string>
#include <vector>

#include "engine/model/model.h"

namespace ragtime {

// A kind of request that skips work.
struct Saving {
  std::string request;  // Such as: the first step of "hidden".
  double share;         // Of the model's arithmetic, that such a request still does.
};

// `sample` describes each value of the model's plan for one item, and `operations` has each step's
// arithmetic for that item.
std::vector<Saving> FindSavings(const Model& model, absl::Span<const ValueInfo> sample,
                                absl::Span<const double> operations);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_SAVINGS_H_

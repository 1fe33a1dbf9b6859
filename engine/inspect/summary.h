#ifndef RAGTIME_ENGINE_INSPECT_SUMMARY_H_
#define RAGTIME_ENGINE_INSPECT_SUMMARY_H_

#include <string>

#include "engine/inspect/outline.h"

namespace ragtime {

// Returns a few lines that count an outline's operators, kernels and arithmetic, in its subgraphs
// too, and that point out what may surprise the model's owner.
std::string Summary(const Outline& outline);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_SUMMARY_H_

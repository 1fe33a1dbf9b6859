// An outline as text, and as a picture.

#ifndef RAGTIME_ENGINE_INSPECT_FORMATS_H_
#define RAGTIME_ENGINE_INSPECT_FORMATS_H_

#include <string>

#include "engine/inspect/outline.h"

namespace ragtime {

// A line for each step, and then how much of the arithmetic is shared across requests.
std::string Listing(const Outline& outline);

// A digraph in Graphviz's language, with the steps coloured by their way of running.
std::string Graphviz(const Outline& outline, const std::string& title);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_FORMATS_H_

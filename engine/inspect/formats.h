// Prints a model's outline as text, or as a Graphviz graph.

#ifndef RAGTIME_ENGINE_INSPECT_FORMATS_H_
#define RAGTIME_ENGINE_INSPECT_FORMATS_H_

#include <string>

#include "engine/inspect/outline.h"

namespace ragtime {

// Lists each step. The steps of a subgraph are indented under their If or Loop.
std::string Listing(const Outline& outline);

// Returns a digraph in Graphviz's language, with the steps coloured by their batch mode, and a box
// around each subgraph.
std::string Graphviz(const Outline& outline, const std::string& title);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_FORMATS_H_

// Finds what an attention's operands were made from, so that the nodes in between can go.

#ifndef RAGTIME_ENGINE_DECODER_ATTENTION_OPERANDS_H_
#define RAGTIME_ENGINE_DECODER_ATTENTION_OPERANDS_H_

#include <optional>

#include "engine/decoder/step_graph.h"
#include "engine/passes/matcher.h"

namespace ragtime {

// Transpose(value, order) has the shape [1, heads, tokens, size].
struct Heads {
  ValueId value;
  Shape order = {0, 1, 2, 3};
};

struct RotaryHeads {
  Heads heads;  // Before the rotation.
  ValueId cosines;
  ValueId sines;
};

// A value with a row of `width` for each token, in which the heads start at `column`.
struct TokenRows {
  ValueId value;
  int64_t column;
  int64_t width;
};

class OperandFinder {
 public:
  explicit OperandFinder(const Graph& graph);

  const Matcher& match() const { return match_; }

  // Returns nothing unless the shape is known, but for the number of tokens.
  std::optional<Dims> ShapeOf(const Heads& heads) const;

  // Looks through the nodes that repeat each head of keys or values for its group of queries.
  ValueId WithoutRepeats(ValueId value) const;

  // Matches a rotary embedding of whole heads, in Hugging Face's form or in ONNX's.
  std::optional<RotaryHeads> MatchRotary(const Heads& heads) const;

  // It writes a Transpose if the tokens are not yet the outer axis. The shape must be known.
  TokenRows RowsOf(Heads heads, NodeWriter& write) const;

 private:
  // A range of the last axis of `source`.
  struct Columns {
    ValueId source = kNoValue;
    int64_t begin = 0;
    int64_t end = 0;
  };

  std::optional<Columns> MatchColumns(ValueId value) const;
  // Returns the value of which this is the first half of the last axis, or else the second.
  ValueId WholeOf(ValueId value, int half) const;
  bool IsTable(ValueId value, int64_t width) const;
  std::optional<RotaryHeads> MatchRotatedHalves(ValueId value, int64_t size) const;
  std::optional<RotaryHeads> MatchComplexProduct(ValueId value, int64_t size) const;

  const Graph& graph_;
  const Matcher match_;
  std::vector<const Node*> splits_;  // For each value, the Split that makes it.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_ATTENTION_OPERANDS_H_

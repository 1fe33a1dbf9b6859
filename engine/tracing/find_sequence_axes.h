// Finds the axes of a model's inputs and outputs that run over the same sequence as a given axis.
// Those are the axes that must be cut together when padding is removed.

#ifndef RAGTIME_ENGINE_TRACING_FIND_SEQUENCE_AXES_H_
#define RAGTIME_ENGINE_TRACING_FIND_SEQUENCE_AXES_H_

#include "engine/axes/flow.h"
#include "engine/tracing/input_axes.h"
#include "engine/tracing/trials.h"

namespace ragtime {

// Returns the first axis of an input that is tied to `id`.
std::optional<InputAxis> FindInputAxis(const AxisFlow& flow, AxisId id);

// Sets `is_past` on the inputs that are a decoder's KV cache, and `spans` on those whose length is
// the sum of other inputs' lengths. `flow` is a walk with a batch of one. The signature's batch and
// sequence axes must have been chosen.
void FindSpans(const AxisFlow& flow, Signature& signature);

// Axes belong together if the graph ties them. Their names count only for an input that the graph
// ties to no other, and equal sizes do not count.
class SequenceAxesFinder {
 public:
  // `flow` is a walk with a batch of one. The signature must already have its axes, the results of
  // FindSpans, and its `max_length`.
  SequenceAxesFinder(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
                     const Signature& signature)
      : flow_(flow), trials_(trials), names_(names), signature_(signature) {}

  // Returns all the axes that run over the same sequence as `axis`.
  SequenceAxes Of(InputAxis axis) const { return AddRelatedAxes({.inputs = {axis}}); }

  // Does the same for a mask's axis. A mask belongs to some other input, and may also cover a
  // cache.
  SequenceAxes OfMask(InputAxis mask) const;

  // Does the same for a model without a mask. It fails unless all inputs share one sequence.
  absl::StatusOr<SequenceAxes> OfAllSequences() const;

  // Returns the first sequence axis of the inputs other than `except`, if all theirs are tied.
  std::optional<InputAxis> OnlySequence(int except) const;

 private:
  AxisId IdOf(InputAxis at) const { return flow_.inputs[at.input].axes[at.axis]; }
  // Returns the sequence axes of all inputs but the caches and `except`.
  std::vector<InputAxis> InputSequenceAxes(int except) const;
  bool HaveSameName(InputAxis a, InputAxis b) const;
  bool IsTied(AxisId id, const SequenceAxes& axes) const;

  std::optional<InputAxis> PartnerByName(InputAxis mask) const;
  std::optional<SizeSum> SpanOverCache(const SequenceAxes& axes) const;
  void AddTiedInputs(SequenceAxes& axes) const;
  void AddInputsThatMustMatch(SequenceAxes& axes) const;
  void AddOutputs(SequenceAxes& axes) const;
  SequenceAxes::Cutting CuttingOf(const SequenceAxes& axes) const;
  SequenceAxes AddRelatedAxes(SequenceAxes axes) const;

  const AxisFlow& flow_;
  const Trials& trials_;
  const AxisNames& names_;
  const Signature& signature_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_FIND_SEQUENCE_AXES_H_

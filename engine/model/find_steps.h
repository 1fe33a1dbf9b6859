// Which axes of a model's inputs and outputs run over the same steps as a given one.

#ifndef RAGTIME_ENGINE_MODEL_FIND_STEPS_H_
#define RAGTIME_ENGINE_MODEL_FIND_STEPS_H_

#include "engine/axes/flow.h"
#include "engine/model/input_axes.h"
#include "engine/model/trials.h"

namespace ragtime {

// The first axis of an input that is tied to `id`.
std::optional<InputAxis> FindInputAxis(const AxisFlow& flow, AxisId id);

// Marks the inputs that are a decoder's cache, and those that span several others. `flow` is that
// of one item, and the signature's tensors have their axes.
void FindSpans(const AxisFlow& flow, Signature& signature);

// The graph decides. Names count only where it ties an input to no other, and sizes never do.
class StepsFinder {
 public:
  // `flow` is that of one item, and the signature has its axes, its pasts and its longest length.
  StepsFinder(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
              const Signature& signature)
      : flow_(flow), trials_(trials), names_(names), signature_(signature) {}

  Steps Of(InputAxis axis) const { return Complete({.inputs = {axis}}); }

  // The same for a mask, which must be for some other input, and may span a cache too.
  Steps OfMask(InputAxis mask) const;

  // For a model without a mask. Fails unless its inputs have one sequence among them.
  absl::StatusOr<Steps> OfAllSequences() const;

  // The first sequence axis of the other inputs, if they all have the same steps.
  std::optional<InputAxis> OnlySequence(int except) const;

 private:
  AxisId IdOf(InputAxis at) const { return flow_.inputs[at.input].axes[at.axis]; }
  // Those of the inputs that are no cache.
  std::vector<InputAxis> SequenceAxes(int except) const;
  bool HaveOneName(InputAxis a, InputAxis b) const;
  bool IsTied(AxisId id, const Steps& steps) const;

  std::optional<InputAxis> PartnerByName(InputAxis mask) const;
  std::optional<SizeSum> SpanOverCache(const Steps& steps) const;
  void AddTiedInputs(Steps& steps) const;
  void AddInputsThatMustMatch(Steps& steps) const;
  void AddOutputs(Steps& steps) const;
  Steps::Cutting CuttingOf(const Steps& steps) const;
  Steps Complete(Steps steps) const;

  const AxisFlow& flow_;
  const Trials& trials_;
  const AxisNames& names_;
  const Signature& signature_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_FIND_STEPS_H_

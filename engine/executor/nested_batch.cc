#include "engine/executor/nested_batch.h"

#include "base/status.h"
#include "engine/framework/batched_operator.h"

namespace ragtime {

Outputs NestedBatch::Rebatch(const Plan::Step& step, Operands inputs, Arena& arena,
                             Parallel& parallel) {
  using enum RebatchOp::Kind;
  const auto& op = static_cast<const RebatchOp&>(*step.kernel);
  const RebatchOp::Kind kind = op.kind();
  const std::optional<int> nested_input = op.nested_input();
  // The nested input has a tensor for each sequence, and not for each owner, so it is passed apart.
  const Ragged* nested = nullptr;
  if (nested_input) {
    nested = inputs[*nested_input].ragged;
    inputs[*nested_input] = {};
  }

  Outputs of_owners(step.outputs.size(), Ragged(owners_.size()));
  Ragged of_sequences;
  for (int owner = 0; owner < owners_.size(); ++owner) {
    if (kind == kOpens && owners_.live(owner)) {
      owners_.FailUnlessOk(owner, ChargeForSequences(owner, *inputs[0].Of(owner)));
    }
    std::vector<Tensor> sequences;
    if (nested != nullptr) {
      sequences.assign(nested->begin() + starts_[owner], nested->begin() + starts_[owner + 1]);
    }
    if (owners_.live(owner)) {
      const TensorList tensors = TensorsOf(inputs, owner);
      std::vector<Tensor> outputs(step.outputs.size());
      OpContext context(tensors, absl::MakeSpan(outputs),
                        {arena, owners_.item(owner).owner, parallel});
      owners_.FailUnlessOk(owner, op.Rebatch(context, sequences));
      for (size_t i = 0; i < outputs.size(); ++i) of_owners[i][owner] = std::move(outputs[i]);
    }
    if (kind != kLeaves)
      of_sequences.insert(of_sequences.end(), sequences.begin(), sequences.end());
    if (kind == kOpens) {
      starts_.push_back(static_cast<int>(of_sequences.size()));
      while (layout_.size() < starts_.back()) layout_.Add(owners_.item(owner).Inner());
    }
  }

  if (kind != kLeaves) return {Pack(LiveLayout(), of_sequences, arena)};
  for (Ragged& output : of_owners) output = Pack(owners_, output, arena);
  return of_owners;
}

absl::Status NestedBatch::ChargeForSequences(int owner, const Tensor& data) {
  constexpr int64_t kBytesForEach = 1024;
  const int64_t count = data.rank() > 0 ? data.shape()[0] : 0;
  RAGTIME_ASSIGN_OR_RETURN(Charge charge,
                           Charge::Make(owners_.item(owner).owner, count * kBytesForEach));
  charges_.push_back(std::move(charge));
  return absl::OkStatus();
}

BatchLayout& NestedBatch::LiveLayout() {
  for (int owner = 0; owner < owners_.size(); ++owner) {
    for (int i = starts_[owner]; i < starts_[owner + 1]; ++i) {
      layout_.FailUnlessOk(i, owners_.status(owner));
      layout_.SetIdle(i, owners_.item(owner).idle);
    }
  }
  return layout_;
}

Ragged NestedBatch::Spread(const Ragged& of_owners) const {
  Ragged spread;
  for (int owner = 0; owner < owners_.size(); ++owner) {
    spread.resize(starts_[owner + 1], of_owners[owner]);
  }
  return spread;
}

std::optional<NestedBatch::Failure> NestedBatch::FailureOf(int owner) const {
  for (int i = starts_[owner]; i < starts_[owner + 1]; ++i) {
    if (!layout_.status(i).ok()) return Failure{i - starts_[owner], layout_.status(i)};
  }
  return std::nullopt;
}

}  // namespace ragtime

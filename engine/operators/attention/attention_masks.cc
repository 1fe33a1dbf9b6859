// The steps in preparing an attention mask that ONNX's operators cannot express. The second input
// of FitMask and KeysInRange is the shape of the scores: [batch, heads, queries, keys].

#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

enum ScoreAxis { kBatch, kHeads, kQueries, kKeys, kScoreAxes };

Dims ScoresShape(ValueInfos in) {
  return in[1].Elements().value_or(Dims(kScoreAxes, Dim::Unknown()));
}

}  // namespace

// Gives a mask four axes, and refuses one that would make the scores larger by broadcasting. With
// `may_be_short`, the mask may cover only the first keys.
class FitMask : public Operator {
 public:
  explicit FitMask(NodeReader& node) : may_be_short_(node.Flag("may_be_short")) {}

  bool Aliases() const override { return true; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims scores = ScoresShape(in);
    Dims& shape = out[0].shape = in[0].shape;
    while (shape.size() < kScoreAxes) shape.insert(shape.begin(), 1);

    Dims allowed = scores;
    const Dim covered = shape.back();
    const bool is_long = covered.is_number() && scores[kKeys].is_number() &&
                         covered.number() > scores[kKeys].number();
    if (may_be_short_ && !is_long) allowed[kKeys] = covered;
    if (CheckBroadcastsTo(shape, allowed).ok()) return absl::OkStatus();
    return Invalid("a mask or a bias of shape {} does not fit [batch, heads, queries, keys] = {}",
                   ToString(in[0].shape), ToString(scores));
  }

  absl::Status Compute(OpContext& /*context*/) const override { return absl::OkStatus(); }

 private:
  const bool may_be_short_;
};

// Turns com.microsoft's mask_index of one axis into a flag for each key: [batch, 1, 1, keys]. The
// list begins with where each sequence's keys end, and its length tells what follows:
//   batch          nothing;
//   2 * batch      where each sequence's keys start;
//   3 * batch + 2  offsets into packed queries and keys, which padded inputs have no use for.
class KeysInRange : public Operator {
 public:
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kBool; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims scores = ScoresShape(in);
    const Dim batch = scores[kBatch];
    const Dim length = NumElements(in[0].shape);
    out[0].shape = {batch, 1, 1, scores[kKeys]};
    if (DefinitelyUnequal(length, batch) && DefinitelyUnequal(length, batch * 2) &&
        DefinitelyUnequal(length, batch * 3 + 2)) {
      return Invalid(
          "its mask has {} entries for a batch of {}, but must have batch, 2 * batch or "
          "3 * batch + 2",
          length.ToString(), batch.ToString());
    }
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& index = context.input(0);
    const int64_t batch = context.output().shape()[kBatch];
    const int64_t keys = context.output().shape()[kKeys];
    bool* flags = context.output().mutable_data<bool>();
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      const int64_t start = index.size() == 2 * batch ? index.IntAt(batch + sequence) : 0;
      const int64_t end = index.IntAt(sequence);
      for (int64_t key = 0; key < keys; ++key)
        flags[sequence * keys + key] = start <= key && key < end;
    }
    return absl::OkStatus();
  }
};

// Passes on its first input, but fails unless all of the second is true.
class Require : public Operator {
 public:
  explicit Require(NodeReader& node) : failure_(node.Require<std::string>("failure")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const bool* conditions = context.input(1).data<bool>();
    if (std::count(conditions, conditions + context.input(1).size(), false) > 0)
      return absl::InvalidArgumentError(failure_);
    std::copy_n(context.input(0).data(), context.input(0).byte_size(),
                context.output().mutable_data());
    return absl::OkStatus();
  }

 private:
  const std::string failure_;
};

std::unique_ptr<Operator> MakeRequire(NodeReader& node) { return Make<Require>(node); }
std::unique_ptr<Operator> MakeFitMask(NodeReader& node) { return Make<FitMask>(node); }
std::unique_ptr<Operator> MakeKeysInRange(NodeReader& node) { return Make<KeysInRange>(node); }

}  // namespace ragtime::ops

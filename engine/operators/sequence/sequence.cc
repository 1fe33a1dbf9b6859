// ToSequence, ToSequenceLike and UnpackSequence, of the domain ai.ragtime.

#include "engine/framework/batched_operator.h"
#include "engine/framework/define.h"
#include "engine/tensor/padding.h"

namespace ragtime::ops {
namespace {

// Cuts input 0, [N, longest, ...], into sequences of [1, length, ...], as input 1 tells it to.
class Cutting : public RebatchOp {
 public:
  explicit Cutting(NodeReader& node)
      : data_name_(node.input(0).name), guide_name_(node.has_input(1) ? node.input(1).name : "") {}

 protected:
  absl::Status CheckData(const ValueInfo& data) const {
    if (data.rank() >= 2) return absl::OkStatus();
    return Invalid("{:?} has shape {}, but needs an axis of sequences and one of steps", data_name_,
                   ToString(data.shape));
  }

  absl::Status CheckCount(const Dim& rows, const Dim& count) const {
    if (!DefinitelyUnequal(rows, count)) return absl::OkStatus();
    return Invalid("{:?} has {} sequences, but {:?} has {}", data_name_, rows.number(), guide_name_,
                   count.number());
  }

  absl::StatusOr<Tensor> Cut(const Tensor& data, int64_t index, int64_t length) const {
    Shape shape = data.shape();
    if (const absl::Status status = CheckLength(length, shape[1]); !status.ok()) {
      return Invalid("{:?}, sequence {}: {} of {:?}", guide_name_, index, MessageOf(status),
                     data_name_);
    }
    shape[0] = 1;
    shape[1] = length;
    return data.Row(index).Reshaped(std::move(shape));
  }

  const std::string data_name_;
  const std::string guide_name_;
};

// Where a value is taken as one sequence, it must be [1, steps, ...].
absl::Status CheckSequence(std::string_view name, const ValueInfo& value, int least_rank) {
  if (value.rank() >= least_rank && !DefinitelyUnequal(value.shape[0], 1)) return absl::OkStatus();
  return Invalid("each sequence of {:?} has shape {}, but must have [1, steps, ...]", name,
                 ToString(value.shape));
}

}  // namespace

class ToSequence : public Cutting {
 public:
  using Cutting::Cutting;
  Kind kind() const override { return Kind::kOpens; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(Check(in));
    Dims& shape = out[0].shape = in[0].shape;
    shape[0] = 1;
    if (in[1].present()) shape[1] = Dim::Unknown(shape[1].sources());
    return absl::OkStatus();
  }

  absl::Status Rebatch(OpContext& context, std::vector<Tensor>& sequences) const override {
    RAGTIME_RETURN_IF_ERROR(Check(context.InputInfos()));
    const Tensor& data = context.input(0);
    for (int64_t i = 0; i < data.shape()[0]; ++i) {
      const int64_t length = context.has_input(1) ? context.input(1).IntAt(i) : data.shape()[1];
      RAGTIME_ASSIGN_OR_RETURN(sequences.emplace_back(), Cut(data, i, length));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Check(ValueInfos in) const {
    RAGTIME_RETURN_IF_ERROR(CheckData(in[0]));
    if (!in[1].present()) return absl::OkStatus();
    if (in[1].rank() != 1) {
      return Invalid("{:?} has shape {}, but must have one length for each sequence", guide_name_,
                     ToString(in[1].shape));
    }
    return CheckCount(in[0].shape[0], in[1].shape[0]);
  }
};

class ToSequenceLike : public Cutting {
 public:
  using Cutting::Cutting;
  Kind kind() const override { return Kind::kEnters; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckData(in[0]));
    RAGTIME_RETURN_IF_ERROR(CheckSequence(guide_name_, in[1], 2));
    Dims& shape = out[0].shape = in[0].shape;
    shape[0] = 1;
    shape[1] = in[1].shape[1];
    return absl::OkStatus();
  }

  absl::Status Rebatch(OpContext& context, std::vector<Tensor>& sequences) const override {
    const Tensor& data = context.input(0);
    RAGTIME_RETURN_IF_ERROR(CheckData(ValueInfo::Of(data)));
    RAGTIME_RETURN_IF_ERROR(CheckCount(data.shape()[0], std::ssize(sequences)));
    for (int64_t i = 0; i < std::ssize(sequences); ++i) {
      RAGTIME_RETURN_IF_ERROR(CheckSequence(guide_name_, ValueInfo::Of(sequences[i]), 2));
      RAGTIME_ASSIGN_OR_RETURN(sequences[i], Cut(data, i, sequences[i].shape()[1]));
    }
    return absl::OkStatus();
  }
};

class UnpackSequence : public RebatchOp {
 public:
  explicit UnpackSequence(NodeReader& node)
      : name_(node.input(0).name), least_rank_(node.output_count()) {
    const ValueInfo& info = node.input(0).info;
    const absl::StatusOr<Tensor> padding =
        PaddingScalar(info.dtype, node.Float("padding_value", 0));
    node.Fail(padding.status());
    padding_ = padding.value_or(Tensor());
    for (const Dim& size : info.shape) empty_.push_back(size.is_number() ? size.number() : 0);
    empty_.resize(std::max(info.rank(), least_rank_));
    empty_[0] = 0;
  }

  Kind kind() const override { return Kind::kLeaves; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckSequence(name_, in[0], least_rank_));
    // The padded length is a new dimension, which differs from the length of any one sequence.
    for (const Dim& size : in[0].shape) {
      out[0].shape.push_back(size.is_number() ? size : Dim::Unknown(size.sources()));
    }
    if (out.size() > 1) out[1].shape = {out[0].shape[0], out[0].shape[1]};
    return absl::OkStatus();
  }

  absl::Status Rebatch(OpContext& context, std::vector<Tensor>& sequences) const override {
    for (Tensor& sequence : sequences) {
      RAGTIME_RETURN_IF_ERROR(CheckSequence(name_, ValueInfo::Of(sequence), least_rank_));
      sequence = sequence.Reshaped({sequence.shape().begin() + 1, sequence.shape().end()});
    }
    RAGTIME_ASSIGN_OR_RETURN(const Shape shape,
                             sequences.empty() ? empty_ : PaddedShape(sequences));
    const DType dtype = padding_.dtype();
    Tensor& padded = context.output();
    RAGTIME_ASSIGN_OR_RETURN(padded, context.AllocateOutput(dtype, shape));
    WritePadded(sequences, shape, 0, padding_, 0,
                absl::MakeSpan(padded.mutable_data(), padded.byte_size()));
    if (context.output_count() == 1) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(context.output(1),
                             context.AllocateOutput(dtype, {shape[0], shape[1]}));
    WriteMask(sequences, 0, shape[1], dtype, context.output(1).mutable_data());
    return absl::OkStatus();
  }

 private:
  const std::string name_;
  const int least_rank_;  // The mask output needs an axis of steps.
  Tensor padding_;
  Shape empty_;  // The result's shape if there are no sequences.
};

std::unique_ptr<Operator> MakeToSequence(NodeReader& node) { return Make<ToSequence>(node); }
std::unique_ptr<Operator> MakeToSequenceLike(NodeReader& node) {
  return Make<ToSequenceLike>(node);
}
std::unique_ptr<Operator> MakeUnpackSequence(NodeReader& node) {
  return Make<UnpackSequence>(node);
}

}  // namespace ragtime::ops

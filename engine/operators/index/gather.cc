// Gather, GatherElements and GatherND.

#include "engine/framework/deferred.h"
#include "engine/operators/index/lookup.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {
namespace {

class Gathering : public Lookup {
 public:
  using Lookup::Lookup;
  bool ForwardsElements(int input) const override { return input == 0; }

 protected:
  static Ints ListOf(const Tensor& indices) {
    return {indices.data<int64_t>(), static_cast<size_t>(indices.size())};
  }
};

}  // namespace

class Gather : public Gathering {
 public:
  explicit Gather(NodeReader& node) : Gathering(node), axis_(node.Int("axis", 0)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    Dims& shape = out[0].shape = in[0].shape;
    shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
    return absl::OkStatus();
  }

  // In an embedding lookup, each index is a row of its own.
  std::optional<int> RowRank(ValueInfos in) const override {
    const bool embeds = in[0].is_constant() && (axis_ == 0 || axis_ == -in[0].rank());
    return embeds ? std::optional(0) : std::nullopt;
  }

  // The store finds the rows of an embedding, since a matrix multiplication may hold them already.
  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    if (!RowRank(in) || in[0].rank() != 2 || !IsWorthDeferring(in[0].dtype, in[0].tensor->shape()))
      return std::vector<int>();
    read_row_ = store.RequestRows(*in[0].tensor);
    return std::vector<int>{0};
  }

  bool NeedsShapesOfPreparedInputs() const override { return true; }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int axis = AxisIn(context.input(0), axis_);
    RAGTIME_ASSIGN_OR_RETURN(const Tensor checked, CheckedIndices(context, axis));
    const auto* indices = checked.data<int64_t>();
    const int64_t count = checked.size();
    if (read_row_ != nullptr) {
      const int64_t bytes = shape[1] * ElementBytes(context.output().dtype());
      std::byte* to = context.output().mutable_data();
      context.parallel().For(count, shape[1], [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) (*read_row_)(indices[i], to + i * bytes);
      });
      return absl::OkStatus();
    }
    Take(context.parallel(), context.input(0), axis, ListOf(checked), context.output());
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
  std::shared_ptr<const WeightStore::RowReader> read_row_;
};

class GatherElements : public Gathering {
 public:
  explicit GatherElements(NodeReader& node) : Gathering(node), axis_(node.Int("axis", 0)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[1].shape;
    return CheckElements(in, axis_);
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor offsets, ElementOffsets(context, axis_));
    const Tensor& data = context.input(0);
    Take(context.parallel(), data.Reshaped({data.size()}), 0, ListOf(offsets), context.output());
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
};

class GatherND : public Gathering {
 public:
  explicit GatherND(NodeReader& node) : Gathering(node), batch_rank_(node.Int("batch_dims", 0)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims& data = in[0].shape;
    const Dims& indices = in[1].shape;
    const auto refusal = [&] {
      return Invalid("indices of shape {} do not fit data of shape {} with {} batch axes",
                     ToString(indices), ToString(data), batch_rank_);
    };
    if (batch_rank_ < 0 || batch_rank_ >= std::min(in[0].rank(), in[1].rank())) return refusal();
    if (!indices.back().is_number()) return Unranked(out);
    const int64_t depth = indices.back().number();
    if (depth < 1 || depth > in[0].rank() - batch_rank_) return refusal();
    for (int i = 0; i < batch_rank_; ++i) {
      if (DefinitelyUnequal(data[i], indices[i])) return refusal();
    }
    out[0].shape.assign(indices.begin(), indices.end() - 1);
    out[0].shape.insert(out[0].shape.end(), data.begin() + batch_rank_ + depth, data.end());
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int64_t depth = context.input(1).shape().back();
    RAGTIME_ASSIGN_OR_RETURN(Tensor checked,
                             CheckedIndices(context, static_cast<int>(batch_rank_), depth));
    const int64_t count = checked.size() / depth;
    const int64_t in_each_batch = count / CountElements(shape, 0, batch_rank_);
    // Each tuple of indices becomes the number of one slice, in place.
    auto* indices = checked.mutable_data<int64_t>();
    Pacer pacer(context.parallel());
    for (int64_t i = 0; i < count; ++i) {
      if (!pacer.Continue(depth)) return absl::OkStatus();
      int64_t slice = i / in_each_batch;
      for (int64_t k = 0; k < depth; ++k)
        slice = slice * shape[batch_rank_ + k] + indices[i * depth + k];
      indices[i] = slice;
    }
    const Tensor slices = context.input(0).Reshaped(
        {CountElements(shape, 0, batch_rank_ + depth), CountElements(shape, batch_rank_ + depth)});
    Take(context.parallel(), slices, 0, ListOf(checked).first(count), context.output());
    return absl::OkStatus();
  }

 private:
  const int64_t batch_rank_;
};

std::unique_ptr<Operator> MakeGather(NodeReader& node) { return Make<Gather>(node); }
std::unique_ptr<Operator> MakeGatherElements(NodeReader& node) {
  return Make<GatherElements>(node);
}
std::unique_ptr<Operator> MakeGatherND(NodeReader& node) { return Make<GatherND>(node); }

}  // namespace ragtime::ops

// Gather, GatherElements and GatherND.

#include <cstring>

#include "engine/operators/define.h"

namespace ragtime::ops {
namespace {

class Lookup : public Operator {
 public:
  explicit Lookup(NodeReader& node) : table_name_(node.input(0).name) {}

  bool Moves(int input) const override { return input == 0; }

 protected:
  // Input 1 as INT64 indices that are in range and not negative. They take turns among the
  // `axis_count` axes of input 0 from `first_axis` on.
  absl::StatusOr<Tensor> CheckedIndices(Call& call, int first_axis, int64_t axis_count = 1) const {
    const Tensor& given = call.input(1);
    RAGTIME_ASSIGN_OR_RETURN(Tensor checked, call.Allocate(DType::kInt64, given.shape()));
    RAGTIME_RETURN_IF_ERROR(Dispatch<kIndices>(given.dtype(), [&]<typename T>(T) {
      for (int64_t i = 0, count = given.size(); i < count; ++i) {
        const int64_t axis = first_axis + i % axis_count;
        const int64_t size = call.input(0).shape()[axis];
        const int64_t index = given.data<T>()[i];
        if (index < -size || index >= size) {
          return Invalid("index {} is outside the {} {} of {:?}", index, size,
                         axis == 0 ? "rows" : fmt::format("entries on axis {}", axis), table_name_);
        }
        checked.mutable_data<int64_t>()[i] = index < 0 ? index + size : index;
      }
      return absl::OkStatus();
    }));
    return checked;
  }

  // Copies `count` blocks of `elements` each to the output, from the blocks that `source` names.
  static void CopyBlocks(Call& call, int64_t count, int64_t elements, const auto& source) {
    const int64_t bytes = elements * ElementBytes(call.input(0).dtype());
    const std::byte* from = call.input(0).data();
    std::byte* to = call.output().mutable_data();
    call.parallel().For(count, elements, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::memcpy(to + i * bytes, from + source(i) * bytes, bytes);
      }
    });
  }

 private:
  const std::string table_name_;
};

}  // namespace

class Gather : public Lookup {
 public:
  explicit Gather(NodeReader& node) : Lookup(node), axis_(node.Int("axis", 0)) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    Dims& shape = out[0].shape = in[0].shape;
    shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
    return absl::OkStatus();
  }

  // An embedding: each index is a row.
  std::optional<int> RowRank(Facts in) const override {
    const bool embeds = in[0].known() && (axis_ == 0 || axis_ == -in[0].rank());
    return embeds ? std::optional(0) : std::nullopt;
  }

  absl::Status Compute(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int axis = AxisIn(call.input(0), axis_);
    RAGTIME_ASSIGN_OR_RETURN(const Tensor checked, CheckedIndices(call, axis));
    const auto* indices = checked.data<int64_t>();
    const int64_t count = checked.size();
    CopyBlocks(call, CountElements(shape, 0, axis) * count, CountElements(shape, axis + 1),
               [&](int64_t i) { return i / count * shape[axis] + indices[i % count]; });
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
};

class GatherElements : public Lookup {
 public:
  explicit GatherElements(NodeReader& node) : Lookup(node), axis_(node.Int("axis", 0)) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    bool fits = in[0].rank() == in[1].rank();
    for (int i = 0; fits && i < in[0].rank(); ++i) {
      const Dim spare = in[0].shape[i] - in[1].shape[i];
      fits = i == axis || !spare.is_number() || spare.number() >= 0;
    }
    if (!fits) {
      return Invalid("indices of shape {} do not fit data of shape {}", ToString(in[1].shape),
                     ToString(in[0].shape));
    }
    out[0].shape = in[1].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    const int axis = AxisIn(call.input(0), axis_);
    RAGTIME_ASSIGN_OR_RETURN(Tensor checked, CheckedIndices(call, axis));
    auto* offsets = checked.mutable_data<int64_t>();
    Strides strides = DenseStrides(call.input(0).shape());
    const int64_t axis_stride = std::exchange(strides[axis], 0);
    Walk(checked.shape(), {strides}).Visit([&](const Walk::Run& run) {
      for (int64_t i = 0; i < run.count; ++i) {
        int64_t& offset = offsets[run.position + i];
        offset = offset * axis_stride + run.offsets[0] + i * run.steps[0];
      }
    });
    CopyBlocks(call, checked.size(), 1, [&](int64_t i) { return offsets[i]; });
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
};

class GatherND : public Lookup {
 public:
  explicit GatherND(NodeReader& node) : Lookup(node), batch_rank_(node.Int("batch_dims", 0)) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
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
      if (Clash(data[i], indices[i])) return refusal();
    }
    out[0].shape.assign(indices.begin(), indices.end() - 1);
    out[0].shape.insert(out[0].shape.end(), data.begin() + batch_rank_ + depth, data.end());
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t depth = call.input(1).shape().back();
    RAGTIME_ASSIGN_OR_RETURN(const Tensor checked,
                             CheckedIndices(call, static_cast<int>(batch_rank_), depth));
    const int64_t count = checked.size() / depth;
    const int64_t in_each_batch = count / CountElements(shape, 0, batch_rank_);
    CopyBlocks(call, count, CountElements(shape, batch_rank_ + depth), [&](int64_t i) {
      int64_t block = i / in_each_batch;
      for (int64_t k = 0; k < depth; ++k) {
        block = block * shape[batch_rank_ + k] + checked.data<int64_t>()[i * depth + k];
      }
      return block;
    });
    return absl::OkStatus();
  }

 private:
  const int64_t batch_rank_;
};

template Factory Make<Gather>;
template Factory Make<GatherElements>;
template Factory Make<GatherND>;

}  // namespace ragtime::ops

// Concat and its inverse, Split.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {

class Concat : public Operator {
 public:
  explicit Concat(NodeReader& node) : axis_(node.Require<int64_t>("axis")) {}

  bool ForwardsElements(int /*input*/) const override { return true; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    Dims& shape = out[0].shape = in[0].shape;
    shape[axis] = 0;
    for (const ValueInfo& part : in) {
      bool fits = part.rank() == in[0].rank();
      for (int i = 0; fits && i < part.rank(); ++i) {
        fits = i == axis || !DefinitelyUnequal(shape[i], part.shape[i]);
        shape[i] = i == axis ? shape[i] + part.shape[i] : MergeDims(shape[i], part.shape[i]);
      }
      if (!fits) {
        return Invalid("cannot join {} and {} along axis {}", ToString(in[0].shape),
                       ToString(part.shape), axis);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    Tensor& whole = context.output();
    const int64_t blocks = CountElements(whole.shape(), 0, AxisIn(whole, axis_));
    const int64_t bytes = ElementBytes(whole.dtype());
    std::byte* to = whole.mutable_data();
    Pacer pacer(context.parallel());
    for (int i = 0; i < context.input_count() && pacer.Continue(context.input(i).size()); ++i) {
      const int64_t width = context.input(i).size() / blocks;
      CopyStrided(context.parallel(), {blocks, width}, bytes, context.input(i).data(), {width, 1},
                  to, {whole.size() / blocks, 1});
      to += width * bytes;
    }
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
};

class Split : public Operator {
 public:
  explicit Split(NodeReader& node)
      : axis_(node.Int("axis", 0)), sizes_(node, "split", 1), must_divide_(node.opset() < 18) {
    if (node.Int("num_outputs", node.output_count()) != node.output_count()) {
      node.Fail(Invalid("num_outputs is not the number of its outputs"));
    }
  }

  bool ForwardsElements(int input) const override { return input == 0; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    const Dim& total = in[0].shape[axis];
    const Dims sizes = sizes_.given()
                           ? sizes_.Elements(in).value_or(Dims(out.size(), Dim::Unknown()))
                           : EvenSizes(total, std::ssize(out));
    Dim sum = 0;
    for (const Dim& size : sizes) sum = sum + size;
    const auto negative = [](const Dim& size) { return size.is_number() && size.number() < 0; };
    if (sizes.size() != out.size() || DefinitelyUnequal(sum, total) ||
        std::ranges::any_of(sizes, negative)) {
      return Invalid("cannot split {} into {} parts of {}", total.ToString(), out.size(),
                     ToString(sizes));
    }
    for (size_t i = 0; i < out.size(); ++i) {
      out[i].shape = in[0].shape;
      out[i].shape[axis] = sizes[i];
    }
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& whole = context.input(0);
    const int64_t blocks = CountElements(whole.shape(), 0, AxisIn(whole, axis_));
    const int64_t bytes = ElementBytes(whole.dtype());
    const std::byte* from = whole.data();
    Pacer pacer(context.parallel());
    for (int i = 0; i < context.output_count() && pacer.Continue(context.output(i).size()); ++i) {
      const int64_t width = context.output(i).size() / blocks;
      CopyStrided(context.parallel(), {blocks, width}, bytes, from, {whole.size() / blocks, 1},
                  context.output(i).mutable_data(), {width, 1});
      from += width * bytes;
    }
    return absl::OkStatus();
  }

 private:
  // From opset 18 on, the last part may be smaller.
  Dims EvenSizes(const Dim& total, int64_t parts) const {
    if (must_divide_ || !total.is_number()) return Dims(parts, total / parts);
    Dims sizes(parts, (total + (parts - 1)) / parts);
    sizes.back() = total - sizes[0] * (parts - 1);
    return sizes;
  }

  const int64_t axis_;
  const IntList sizes_;
  const bool must_divide_;
};

std::unique_ptr<Operator> MakeConcat(NodeReader& node) { return Make<Concat>(node); }
std::unique_ptr<Operator> MakeSplit(NodeReader& node) { return Make<Split>(node); }

}  // namespace ragtime::ops

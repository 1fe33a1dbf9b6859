#include "engine/operators/define.h"
#include "kernels/normalize.h"

namespace ragtime::ops {

class Softmax : public Operator {
 public:
  explicit Softmax(NodeReader& node)
      : isa_(node.isa()),
        flattens_(node.opset() < 13),
        axis_(node.Int("axis", flattens_ ? 1 : -1)) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    out[0].shape = in[0].shape;
    return ResolveAxis(axis_, in[0].rank()).status();
  }

  std::optional<int> RowRank(Facts in) const override { return AxesFrom(axis_, in[0]); }

  absl::Status Compute(Call& call) const override {
    const Tensor& x = call.input(0);
    const int axis = AxisIn(x, axis_);
    const int64_t outer = CountElements(x.shape(), 0, axis);
    const int64_t length = flattens_ ? x.size() / outer : x.shape()[axis];
    const int64_t inner = x.size() / outer / length;
    if (inner == 1) {
      AlongRows(call, x, call.output(), length);
      return absl::OkStatus();
    }

    // The kernel wants the axis last. The output holds the transposed input meanwhile.
    RAGTIME_ASSIGN_OR_RETURN(Tensor rows, call.Allocate(DType::kFloat32, {outer, inner, length}));
    const Strides dense = DenseStrides(rows.shape());
    const Strides original = {inner * length, 1, inner};
    Tensor& y = call.output();
    CopyStrided(rows.shape(), sizeof(float), x.data(), original, y.mutable_data(), dense);
    AlongRows(call, y, rows, length);
    CopyStrided(rows.shape(), sizeof(float), rows.data(), dense, y.mutable_data(), original);
    return absl::OkStatus();
  }

 private:
  void AlongRows(Call& call, const Tensor& from, Tensor& to, int64_t length) const {
    call.parallel().For(from.size() / length, 3 * length, [&](int64_t begin, int64_t end) {
      kernels::Softmax(isa_, from.data<float>() + begin * length,
                       to.mutable_data<float>() + begin * length, end - begin, length);
    });
  }

  const kernels::Isa isa_;
  const bool flattens_;  // Old opsets normalise over all axes from `axis` on.
  const int64_t axis_;
};

template Factory Make<Softmax>;

}  // namespace ragtime::ops

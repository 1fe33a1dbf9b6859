#include "engine/framework/define.h"
#include "engine/framework/narrow_weights.h"

namespace ragtime::ops {

// com.microsoft's GatherBlockQuantized, for the rows of a UINT8 matrix. It keeps the table in the
// form that MatMulNBits does, so a tied embedding is held once. As the operator's specification
// says, an index that is out of range gives zeros.
class BlockGather : public Operator {
 public:
  explicit BlockGather(NodeReader& node)
      : stored_{node.Int("bits", 4), node.Int("block_size", 128)} {
    const int64_t axis = node.Int("quantize_axis", 1);
    const Dims& shape = node.input(kData).info.shape;
    if (node.Int("gather_axis", 0) != 0 || (axis != 1 && axis != -1) || shape.size() != 2 ||
        !shape[0].is_number() || !shape[1].is_number() || stored_.bits < 1) {
      node.Fail(Unsupported("it must gather the rows of a matrix that is quantised along them"));
      return;
    }
    rows_ = stored_.columns = shape[0].number();
    width_ = stored_.depth = shape[1].number() * 8 / stored_.bits;
    node.Fail(stored_.CheckFormat());
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[kIndices].shape;
    out[0].shape.push_back(width_);
    return absl::OkStatus();
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 0; }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    RAGTIME_ASSIGN_OR_RETURN(const NarrowWeights table,
                             stored_.Prepare(in[kData], in[kScales], in[kZeroPoints], store));
    read_row_ = table.ColumnReader();
    return std::vector<int>{kData, kScales, kZeroPoints};
  }

  bool NeedsShapesOfPreparedInputs() const override { return true; }

  absl::Status Compute(OpContext& context) const override {
    if (!read_row_) return Unsupported("its indices must not be constants");
    const Tensor& indices = context.input(kIndices);
    auto* const rows = context.output().mutable_data<float>();
    context.parallel().For(indices.size(), 8 * width_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = indices.IntAt(i);
        if (index < -rows_ || index >= rows_) {
          std::fill_n(rows + i * width_, width_, 0.0F);
        } else {
          read_row_(index < 0 ? index + rows_ : index,
                    reinterpret_cast<std::byte*>(rows + i * width_));
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  enum Input { kData, kIndices, kScales, kZeroPoints };

  StoredBlocks stored_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
  WeightStore::RowReader read_row_;
};

std::unique_ptr<Operator> MakeBlockGather(NodeReader& node) { return Make<BlockGather>(node); }

}  // namespace ragtime::ops

// ragtime.LastRows and ragtime.ChooseTokens, which engine/framework/decoding.h describes.

#include "engine/framework/batched_operator.h"
#include "engine/framework/decoding.h"
#include "engine/framework/define.h"
#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

class LastRows : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (in[0].rank() == 0) return Invalid("a scalar has no rows");
    const Dim count = in[1].Elements().value_or(Dims{Dim::Unknown()})[0];
    out[0].shape = {1, count, in[0].shape.back()};
    const Dim spare = NumElements(in[0].shape) - NumElements(out[0].shape);
    if (!spare.is_number() || spare.number() >= 0) return absl::OkStatus();
    return Invalid("{} has fewer than {} rows", ToString(in[0].shape), count.ToString());
  }

  bool AliasesFor(Ints input, Ints output) const override {
    return CountElements(input) == CountElements(output);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& all = context.input(0);
    Tensor& last = context.output();
    std::copy_n(all.data() + all.byte_size() - last.byte_size(), last.byte_size(),
                last.mutable_data());
    return absl::OkStatus();
  }
};

// It is an operator so that the threads share the sampling.
class ChooseTokens : public BatchedOperator {
 public:
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (in[0].rank() != 3)
      return Invalid("logits of shape {} are not [1, tokens, vocabulary]", ToString(in[0].shape));
    out[0].shape = {in[0].shape[1]};
    return absl::OkStatus();
  }

  bool CanBatch(ValueInfos /*in*/) const override { return true; }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    std::vector<std::pair<OpContext*, int64_t>> rows;
    for (OpContext& item : items) {
      for (int64_t row = 0; row < item.output().size(); ++row) rows.emplace_back(&item, row);
    }
    const int64_t width = items[0].input(0).shape().back();
    const int64_t floats = 2 * kernels::RoundUp(width, kernels::kCacheLineFloats);
    const Parallel::Split split = workspace.parallel().Divide(std::ssize(rows), 8 * width);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kFloat32, {split.threads, floats}));
    workspace.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
      for (const auto& [item, row] : absl::MakeSpan(rows).subspan(begin, end - begin)) {
        item->output().mutable_data<int32_t>()[row] =
            item->decoding()->ReadLogits(row, item->input(0).data<float>() + row * width, width,
                                         scratch.mutable_data<float>() + thread * floats);
      }
    });
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Operator> MakeLastRows(NodeReader& node) { return Make<LastRows>(node); }
std::unique_ptr<Operator> MakeChooseTokens(NodeReader& node) { return Make<ChooseTokens>(node); }

}  // namespace ragtime::ops

#include <algorithm>
#include <atomic>

#include "engine/operators/conv/convolution.h"
#include "engine/operators/conv/dense.h"
#include "kernels/tiling.h"
#include "kernels/winograd/winograd_1d.h"

namespace ragtime::ops {

// Computes a 1D ragtime.Conv by Winograd's algorithm, for the nodes that UseWinograd chooses. An
// item that is short, or that holds a NaN or an infinity, is computed directly.
class WinogradConv1d : public Convolution {
 public:
  explicit WinogradConv1d(NodeReader& node)
      : Convolution(node, Geometry::kConv, FilterPacker("winograd", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {"winograd", NumElements(out[0].shape) * FiltersOf(in).depth()};
  }

 private:
  kernels::Winograd1d KernelFor(const Filters& filters) const {
    return {isa_, filters.channels, filters.filters, filters.taps()};
  }

  // The weights for the direct convolution come first.
  int64_t DirectSize(const Filters& filters) const {
    return kernels::RoundUp(DenseSize(isa_, filters), kernels::kCacheLineFloats);
  }

  int64_t PackedSize(const Filters& filters) const override {
    return DirectSize(filters) + KernelFor(filters).PackedSize();
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    const float* weights = in[kWeights].tensor->data<float>();
    const float* bias = in[kBias].present() ? in[kBias].tensor->data<float>() : nullptr;
    PackDense(isa_, filters, weights, bias, packed.mutable_data<float>());
    KernelFor(filters).Pack(weights, bias, packed.mutable_data<float>() + DirectSize(filters));
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    const auto is_long = [&](const OpContext& item) {
      const kernels::WindowAxis x = geometry_.Resolve(item.input(kX).shape(), filters.kernel).x;
      return x.output / x.dilation >= kernels::Winograd1d::kLeastOutputs;
    };
    while (!items.empty()) {
      // A long item goes by itself, and short ones together.
      const size_t short_items = std::ranges::find_if(items, is_long) - items.begin();
      const absl::Span<OpContext> some = items.first(std::max<size_t>(short_items, 1));
      RAGTIME_RETURN_IF_ERROR(ForEachPixels(filters, some, [&](Pixels& pixels) {
        return short_items > 0 ? ConvolveDense(isa_, filters, pixels, workspace)
                               : ConvolveLong(filters, pixels, workspace);
      }));
      items.remove_prefix(some.size());
    }
    return absl::OkStatus();
  }

  // `pixels` has one item, which may be a batch of sequences.
  absl::Status ConvolveLong(const Filters& filters, const Pixels& pixels,
                            Workspace& workspace) const {
    kernels::Winograd1d winograd = KernelFor(filters);
    winograd.packed = filters.packed->data<float>() + DirectSize(filters);
    const Tensor& input = pixels.parts[0].x;
    const kernels::WindowAxis& x = pixels.parts[0].windows.x;
    const int64_t blocks = winograd.Blocks(x);
    const int64_t cost = x.output / blocks * filters.depth() * filters.filters /
                         (2 * Parallel::kMultiplyAddsPerElement);
    const Parallel::Split split = workspace.parallel().Divide(input.shape()[0] * blocks, cost);
    const int64_t room = winograd.ScratchSize(x);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kFloat32, {split.threads, room}));

    std::atomic<bool> finite = true;
    workspace.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end && finite; ++task) {
        const int64_t offset = task / blocks * x.output * filters.filters;
        const kernels::Winograd1d::Sequence sequence = {
            .x = x,
            .input = input.data<float>() + task / blocks * x.input * filters.channels,
            .residual = pixels.residual != nullptr ? pixels.residual + offset : nullptr,
            .activation = pixels.activation,
            .output = static_cast<float*>(pixels.output) + offset};
        if (!winograd.Run(sequence, task % blocks, scratch.mutable_data<float>() + thread * room))
          finite = false;
      }
    });
    return finite ? absl::OkStatus() : ConvolveDense(isa_, filters, pixels, workspace);
  }
};

std::unique_ptr<Operator> MakeWinogradConv1d(NodeReader& node) {
  return Make<WinogradConv1d>(node);
}

}  // namespace ragtime::ops

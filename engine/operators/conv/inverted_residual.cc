#include <algorithm>
#include <cstring>

#include "engine/framework/fused.h"
#include "engine/operators/conv/geometry.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/f32/depthwise.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

// A 1x1 convolution that expands the channels, a depthwise one, and a 1x1 one that projects them
// back and adds the residual. Either 1x1 may be left out. The image goes through all three in bands
// of lines, so that the expanded activations never leave L2. The bits are those of the three
// separate nodes.
class InvertedResidual : public Operator {
 public:
  explicit InvertedResidual(NodeReader& node)
      : isa_(node.isa()),
        geometry_(node, Geometry::kConv),
        kernel_(node.input(Input::kDepthwiseWeights).constant->shape().begin() + 2,
                node.input(Input::kDepthwiseWeights).constant->shape().end()),
        channels_(node.Int("group", 1)),
        expansion_activation_(node.Require<kernels::Activation>(kExpansionActivation)),
        depthwise_activation_(node.Require<kernels::Activation>(kDepthwiseActivation)),
        projection_activation_(node.Require<kernels::Activation>(kProjectionActivation)) {
    const auto stored = [&](int input, int axis) {
      return node.input(input).constant->shape()[axis];
    };
    if (node.has_input(Input::kExpansionWeights))
      expansion_ = {isa_, stored(Input::kExpansionWeights, 1), channels_};
    if (node.has_input(Input::kProjectionWeights))
      projection_ = {isa_, channels_, stored(Input::kProjectionWeights, 0)};
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(
        out[0].shape,
        geometry_.OutputShape(in[Input::kX].shape, Dims(kernel_.begin(), kernel_.end())));
    if (DefinitelyUnequal(in[Input::kX].shape.back(), inputs())) {
      return Invalid("its input has {} channels, but its weights take {}",
                     in[Input::kX].shape.back().number(), inputs());
    }
    out[0].shape.back() = outputs();
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Dim per_output = CountElements(kernel_) + (projection_ ? outputs() : 0);
    return {"product + depthwise + product",
            NumElements(in[Input::kX].shape) * (expansion_ ? channels_ : 0) +
                NumElements(DimSpan(out[0].shape).first(3)) * channels_ * per_output};
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    const auto floats = [&](int input) {
      return in[input].present() ? in[input].tensor->data<float>() : nullptr;
    };
    const int64_t taps = CountElements(kernel_);
    RAGTIME_ASSIGN_OR_RETURN(
        filters_,
        store.Prepare(
            {{in[Input::kDepthwiseWeights].tensor, in[Input::kDepthwiseBias].tensor}, "depthwise"},
            DType::kFloat32, {1 + taps, channels_}, [&](Tensor& packed) {
              kernels::PackDepthwise({floats(Input::kDepthwiseWeights), channels_, taps},
                                     floats(Input::kDepthwiseBias), packed.mutable_data<float>());
            }));
    if (expansion_) {
      RAGTIME_RETURN_IF_ERROR(PreparePointwise(in[Input::kExpansionWeights],
                                               in[Input::kExpansionBias], store, *expansion_));
    }
    if (projection_) {
      RAGTIME_RETURN_IF_ERROR(PreparePointwise(in[Input::kProjectionWeights],
                                               in[Input::kProjectionBias], store, *projection_));
    }
    return std::vector<int>{Input::kDepthwiseWeights,  Input::kDepthwiseBias,
                            Input::kExpansionWeights,  Input::kExpansionBias,
                            Input::kProjectionWeights, Input::kProjectionBias};
  }

  absl::Status Compute(OpContext& context) const override {
    const kernels::Windows windows = geometry_.Resolve(context.input(Input::kX).shape(), kernel_);
    const kernels::WindowAxis &y = windows.y, &x = windows.x;
    const int64_t band = std::clamp<int64_t>(
        kBandFloats / channels_ / std::max(x.input * y.stride, x.output), 1, y.output);
    const int64_t expanded_size =
        expansion_
            ? std::min(y.input, y.At(band - 1, y.kernel - 1) - y.At(0, 0) + 1) * x.input * channels_
            : 0;
    const int64_t room = kernels::RoundUp(
        expanded_size + (projection_ ? band * x.output * channels_ : 0), kernels::kCacheLineFloats);
    const int64_t lines = context.input(Input::kX).shape()[0] * y.output;
    const int64_t depths = (expansion_ ? inputs() : 0) + (projection_ ? outputs() : 0);
    const int64_t cost = x.output * channels_ * (1 + depths / Parallel::kMultiplyAddsPerElement);
    // Each cut repeats the expansion of the lines beside it.
    const Parallel::Split split = context.parallel().Divide(lines, cost, /*parts_per_thread=*/1);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             context.Allocate(DType::kFloat32, {split.threads, room}));
    context.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
      float* own = scratch.mutable_data<float>() + thread * room;
      Lines held = {own};
      for (int64_t line = begin; line < end;) {
        const int64_t count = std::min({band, end - line, y.output - line % y.output});
        RunBand(context, windows, line, count, held, own + expanded_size);
        line += count;
      }
    });
    return absl::OkStatus();
  }

 private:
  using Input = InvertedResidualInput;

  static constexpr int64_t kBandFloats = 48 << 10;

  // The input lines whose expansion a thread holds. Lines are numbered consecutively across all the
  // images.
  struct Lines {
    float* data;
    int64_t begin = 0, end = 0;
  };

  int64_t inputs() const { return expansion_ ? expansion_->depth : channels_; }
  int64_t outputs() const { return projection_ ? projection_->columns : channels_; }

  // Packs the weights and the bias of a 1x1 convolution, and points `packed` at them.
  absl::Status PreparePointwise(const ValueInfo& weights, const ValueInfo& bias, WeightStore& store,
                                kernels::PackedWeights& packed) {
    RAGTIME_ASSIGN_OR_RETURN(Tensor panels, PreparePanels(isa_, *weights.tensor,
                                                          /*transposed=*/true, bias.tensor, store));
    packed.data = panels.data<float>();
    panels_.push_back(std::move(panels));
    return absl::OkStatus();
  }

  void RunBand(OpContext& context, kernels::Windows windows, int64_t line, int64_t count,
               Lines& held, float* depthwise_output) const {
    // The band is an image of its own, which has padding only where the whole one does.
    kernels::WindowAxis& y = windows.y;
    const auto [image, first] = std::div(line, y.output);
    const int64_t top = std::clamp<int64_t>(y.At(first, 0), 0, y.input);
    const int64_t bottom =
        std::clamp<int64_t>(y.At(first + count - 1, y.kernel - 1) + 1, top, y.input);
    const float* input =
        Expand(context.input(Input::kX), image * y.input + top, image * y.input + bottom, held);
    y = {bottom - top, count, y.kernel, y.stride, y.dilation, top - y.At(first, 0)};

    const int64_t start = line * windows.x.output * outputs();
    float* output = context.output().mutable_data<float>() + start;
    kernels::Depthwise{isa_,
                       windows,
                       channels_,
                       input,
                       filters_.data<float>(),
                       nullptr,
                       depthwise_activation_,
                       projection_ ? depthwise_output : output}
        .Run(0, count);
    if (!projection_) return;
    const float* residual = context.has_input(Input::kResidual)
                                ? context.input(Input::kResidual).data<float>() + start
                                : nullptr;
    const kernels::Gemm gemm = {depthwise_output, count * windows.x.output, *projection_,
                                residual,         projection_activation_,   output};
    gemm.Run(0, gemm.tiles());
  }

  // Returns the expansion of the input lines from `begin` to `end`. Lines that are already held are
  // moved, and not computed again.
  const float* Expand(const Tensor& x, int64_t begin, int64_t end, Lines& held) const {
    const int64_t width = x.shape()[2], size = width * channels_;
    if (!expansion_) return x.data<float>() + begin * size;
    const int64_t kept = std::max<int64_t>(held.end - begin, 0);
    if (kept > 0 && begin > held.begin)
      std::memmove(held.data, held.data + (begin - held.begin) * size, kept * size * sizeof(float));
    const kernels::Gemm gemm = {x.data<float>() + (begin + kept) * width * inputs(),
                                (end - begin - kept) * width,
                                *expansion_,
                                nullptr,
                                expansion_activation_,
                                held.data + kept * size};
    gemm.Run(0, gemm.tiles());
    held = {held.data, begin, end};
    return held.data;
  }

  const kernels::Isa isa_;
  const Geometry geometry_;
  const Shape kernel_;
  const int64_t channels_;
  const kernels::Activation expansion_activation_;
  const kernels::Activation depthwise_activation_;
  const kernels::Activation projection_activation_;
  std::optional<kernels::PackedWeights> expansion_, projection_;
  std::vector<Tensor> panels_;  // These own the memory of the packed 1x1 weights.
  Tensor filters_;
};

std::unique_ptr<Operator> MakeInvertedResidual(NodeReader& node) {
  return Make<InvertedResidual>(node);
}

}  // namespace ragtime::ops

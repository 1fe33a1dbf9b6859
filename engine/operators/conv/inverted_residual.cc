#include <algorithm>
#include <array>
#include <cstring>

#include "engine/framework/fused.h"
#include "engine/operators/conv/geometry.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/f32/depthwise.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

// A 1x1 convolution that expands the channels, a depthwise one, and a 1x1 one that projects them
// back and adds the residual. Either 1x1 may be left out. The image goes through all three in
// bands, so that the wide values in between never leave L2. The bits are those of the three nodes.
class InvertedResidual : public Operator {
 public:
  explicit InvertedResidual(NodeReader& node)
      : isa_(node.isa()),
        geometry_(node, Geometry::kConv),
        kernel_(node.input(kWeights).constant->shape().begin() + 2,
                node.input(kWeights).constant->shape().end()),
        channels_(node.Int("group", 1)) {
    const auto activations = node.Require<std::vector<float>>("activations");
    for (int i = 0; kernels::Activation & activation : activations_) {
      activation = {static_cast<kernels::UnaryFunction>(activations[i]), activations[i + 1],
                    activations[i + 2]};
      i += 3;
    }
    const auto stored = [&](int input, int axis) {
      return node.input(input).constant->shape()[axis];
    };
    if (node.has_input(kExpansion)) expansion_ = {isa_, stored(kExpansion, 1), channels_};
    if (node.has_input(kProjection)) projection_ = {isa_, channels_, stored(kProjection, 0)};
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(
        out[0].shape, geometry_.OutputShape(in[kX].shape, Dims(kernel_.begin(), kernel_.end())));
    if (DefinitelyUnequal(in[kX].shape.back(), inputs())) {
      return Invalid("its input has {} channels, but its weights take {}",
                     in[kX].shape.back().number(), inputs());
    }
    out[0].shape.back() = outputs();
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Dim per_output = CountElements(kernel_) + (projection_ ? outputs() : 0);
    return {"product + depthwise + product",
            NumElements(in[kX].shape) * (expansion_ ? channels_ : 0) +
                NumElements(DimSpan(out[0].shape).first(3)) * channels_ * per_output};
  }

  absl::StatusOr<std::vector<int>> Prepare(ValueInfos in, WeightStore& store) override {
    const auto floats = [&](int input) {
      return in[input].present() ? in[input].tensor->data<float>() : nullptr;
    };
    const int64_t taps = CountElements(kernel_);
    RAGTIME_ASSIGN_OR_RETURN(
        filters_, store.Prepare({{in[kWeights].tensor, in[kBias].tensor}, "depthwise"},
                                DType::kFloat32, {1 + taps, channels_}, [&](Tensor& packed) {
                                  kernels::PackDepthwise({floats(kWeights), channels_, taps},
                                                         floats(kBias),
                                                         packed.mutable_data<float>());
                                }));
    for (auto [weights, input] :
         {std::pair(&expansion_, kExpansion), {&projection_, kProjection}}) {
      if (!*weights) continue;
      RAGTIME_ASSIGN_OR_RETURN(
          Tensor packed,
          PreparePanels(isa_, *in[input].tensor, /*transposed=*/true, in[input + 1].tensor, store));
      (*weights)->data = panels_.emplace_back(std::move(packed)).data<float>();
    }
    return std::vector<int>{kWeights,       kBias,       kExpansion,
                            kExpansionBias, kProjection, kProjectionBias};
  }

  absl::Status Compute(OpContext& context) const override {
    const kernels::Windows windows = geometry_.Resolve(context.input(kX).shape(), kernel_);
    const kernels::WindowAxis &y = windows.y, &x = windows.x;
    const int64_t band = std::clamp<int64_t>(
        kBandFloats / channels_ / std::max(x.input * y.stride, x.output), 1, y.output);
    const int64_t wide_room =
        expansion_
            ? std::min(y.input, y.At(band - 1, y.kernel - 1) - y.At(0, 0) + 1) * x.input * channels_
            : 0;
    const int64_t room = kernels::RoundUp(
        wide_room + (projection_ ? band * x.output * channels_ : 0), kernels::kCacheLineFloats);
    const int64_t lines = context.input(kX).shape()[0] * y.output;
    const int64_t parts = std::min<int64_t>(context.parallel().Parts(lines, x.output * channels_),
                                            context.parallel().width());
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kFloat32, {parts, room}));
    context.parallel().ForParts(parts, [&](int64_t part) {
      float* own = scratch.mutable_data<float>() + part * room;
      Lines held = {own};
      for (int64_t line = lines * part / parts, end = lines * (part + 1) / parts; line < end;) {
        const int64_t count = std::min({band, end - line, y.output - line % y.output});
        RunBand(context, windows, line, count, held, own + wide_room);
        line += count;
      }
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBandFloats = 48 << 10;

  // Expanded lines of the input, counted through all its images.
  struct Lines {
    float* data;
    int64_t begin = 0, end = 0;
  };

  int64_t inputs() const { return expansion_ ? expansion_->depth : channels_; }
  int64_t outputs() const { return projection_ ? projection_->columns : channels_; }

  void RunBand(OpContext& context, kernels::Windows windows, int64_t line, int64_t count,
               Lines& held, float* narrow) const {
    // The band is an image of its own, which has padding only where the whole one does.
    kernels::WindowAxis& y = windows.y;
    const auto [image, first] = std::div(line, y.output);
    const int64_t top = std::clamp<int64_t>(y.At(first, 0), 0, y.input);
    const int64_t bottom =
        std::clamp<int64_t>(y.At(first + count - 1, y.kernel - 1) + 1, top, y.input);
    const float* input =
        Expand(context.input(kX), image * y.input + top, image * y.input + bottom, held);
    y = {bottom - top, count, y.kernel, y.stride, y.dilation, top - y.At(first, 0)};

    const int64_t start = line * windows.x.output * outputs();
    float* output = context.output().mutable_data<float>() + start;
    kernels::Depthwise{isa_,
                       windows,
                       channels_,
                       input,
                       filters_.data<float>(),
                       nullptr,
                       activations_[1],
                       projection_ ? narrow : output}
        .Run(0, count);
    if (!projection_) return;
    const float* residual =
        context.has_input(kResidual) ? context.input(kResidual).data<float>() + start : nullptr;
    const kernels::Gemm product = {narrow,   count * windows.x.output, *projection_,
                                   residual, activations_[2],          output};
    product.Run(0, product.tiles());
  }

  // Returns the lines from `begin` to `end`. Those that are held already only move.
  const float* Expand(const Tensor& x, int64_t begin, int64_t end, Lines& held) const {
    const int64_t width = x.shape()[2], size = width * channels_;
    if (!expansion_) return x.data<float>() + begin * size;
    const int64_t kept = std::max<int64_t>(held.end - begin, 0);
    if (kept > 0 && begin > held.begin)
      std::memmove(held.data, held.data + (begin - held.begin) * size, kept * size * sizeof(float));
    const kernels::Gemm product = {x.data<float>() + (begin + kept) * width * inputs(),
                                   (end - begin - kept) * width,
                                   *expansion_,
                                   nullptr,
                                   activations_[0],
                                   held.data + kept * size};
    product.Run(0, product.tiles());
    held = {held.data, begin, end};
    return held.data;
  }

  const kernels::Isa isa_;
  const Geometry geometry_;
  const Shape kernel_;
  const int64_t channels_;
  std::array<kernels::Activation, 3> activations_;
  std::optional<kernels::PackedWeights> expansion_, projection_;
  std::vector<Tensor> panels_;  // Their memory.
  Tensor filters_;
};

template Factory Make<InvertedResidual>;

}  // namespace ragtime::ops

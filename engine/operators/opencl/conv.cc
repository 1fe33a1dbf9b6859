// ragtime.Conv, and ragtime.Linear as a convolution of one tap.

#include "engine/operators/conv/geometry.h"
#include "engine/operators/matmul/epilogue.h"
#include "engine/operators/opencl/define.h"
#include "engine/operators/opencl/map.h"
#include "kernels/opencl/windows.h"

namespace ragtime::ops::cl {

class Conv : public DeviceOperator {
 public:
  explicit Conv(Parts& parts) : Conv(parts, parts.node, parts.node.input(kWeights).info) {}

  bool WritesImage() const override { return takes_images_ && filters_.writes_quads(); }

 private:
  Conv(Parts& parts, NodeReader& node, const ValueInfo& weights)
      : DeviceOperator(parts, node.Flag("images") ? "image convolution" : "convolution"),
        geometry_(node, Geometry::kConv),
        activation_(Epilogue(node).activation()),
        has_residual_(node.has_input(kResidual)),
        in_columns_(node.op() == kLinear && !node.Flag("transposed")),
        takes_images_(node.Flag("images")) {
    if (!weights.is_constant() || weights.rank() > 4 ||
        (node.has_input(kBias) && !node.input(kBias).info.is_constant())) {
      node.Fail(Unsupported("it has three axes, or weights that are not constants"));
      return;
    }
    const Shape& shape = weights.tensor->shape();
    const int64_t groups = node.Int("group", 1);
    kernel_.assign(shape.begin() + 2, shape.end());
    filters_ = {groups, shape[in_columns_ ? 0 : 1], shape[in_columns_ ? 1 : 0] / groups,
                CountElements(kernel_)};
  }

  int64_t columns() const { return filters_.groups * filters_.filters; }

  absl::StatusOr<std::vector<int>> Absorb(opencl::Stream& stream, ValueInfos in,
                                          WeightStore& store) override {
    const WeightStore::Key key = {{in[kWeights].tensor, in[kBias].tensor},
                                  fmt::format("filters on the device, {} {} {}", filters_.groups,
                                              in_columns_, takes_images_)};
    const auto upload = [&] { return UploadConstant(stream, Pack(in), dtype(), takes_images_); };
    RAGTIME_ASSIGN_OR_RETURN(weights_, store.Share(key, upload));
    return std::vector<int>{kWeights, kBias};
  }

  Tensor Pack(ValueInfos in) const {
    std::vector<float> packed(filters_.PackedSize());
    const float* weights = in[kWeights].tensor->data<float>();
    const int64_t depth = filters_.channels * filters_.taps;
    for (int64_t filter = 0; filter < columns(); ++filter) {
      if (in[kBias].present())
        packed[filters_.BiasPlace(filter)] = in[kBias].tensor->data<float>()[filter];
      for (int64_t k = 0; k < depth; ++k) {
        packed[filters_.WeightPlace(filter, k % filters_.taps, k / filters_.taps)] =
            weights[in_columns_ ? k * columns() + filter : filter * depth + k];
      }
    }
    return Tensor::Of<float>({std::ssize(packed)}, packed);
  }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    opencl::Convolution convolution = {
        .images = {storage(), InputMemory(items, kX), {}, OutputMemory(items), takes_images_},
        .filters = filters_,
        .weights = MemoryOf(weights_),
        .residual = InputMemory(items, kResidual),
        .activation = activation_,
        .slopes = InputMemory(items, kSlopes)};
    // With no items, both launches only compile their programs.
    bool matches = !items.empty() || !has_residual_;
    for (OpContext& context : items) {
      const Tensor x = Operand(context, kX);
      const opencl::Images::Item& item = convolution.images.items.emplace_back(opencl::Images::Item{
          kernel_.empty() ? CountElements(x.shape(), 0, x.rank() - 1) : x.shape()[0],
          geometry_.Resolve(x.shape(), kernel_), OffsetOf(x),
          OffsetOf(Operand(context, kResidual))});
      matches = matches &&
                Epilogue::Matches(context, item.count * item.windows.output_pixels() * columns());
    }
    return matches ? convolution.Run(stream)
                   : LaunchThenBroadcast(stream, items, std::move(convolution));
  }

  // The same operations in two launches, with the same bits.
  absl::Status LaunchThenBroadcast(opencl::Stream& stream, absl::Span<OpContext> items,
                                   opencl::Convolution convolution) const {
    opencl::Map map = {.storage = storage(),
                       .b = std::exchange(convolution.residual, nullptr),
                       .activation = std::exchange(convolution.activation, {}),
                       .slopes = convolution.slopes,
                       .columns = columns(),
                       .output = convolution.images.output};
    int64_t elements = 0;
    for (size_t i = 0; i < items.size(); ++i) {
      const kernels::Windows& windows = convolution.images.items[i].windows;
      Shape shape = items[i].input(kX).shape();
      shape.back() = columns();
      if (!kernel_.empty()) shape[shape.size() - 2] = windows.x.output;
      if (kernel_.size() > 1) shape[1] = windows.y.output;
      map.items.push_back(Broadcasting(items[i].output().shape(), {dtype(), shape, nullptr},
                                       Operand(items[i], kResidual)));
      map.items.back().offset_of_a = elements;
      elements += CountElements(shape);
    }
    RAGTIME_ASSIGN_OR_RETURN(map.a, stream.Allocate(elements * ElementBytes(dtype())));
    convolution.images.output = map.a;
    convolution.is_partial = true;
    RAGTIME_RETURN_IF_ERROR(convolution.Run(stream));
    if (!takes_images_) return map.Run(stream);
    return MapThroughBuffers(stream, items, std::move(map));
  }

  // The map kernel has only buffers. Its output passes through Reformat even if that is a buffer
  // too, so that it is rounded alike in any minibatch.
  absl::Status MapThroughBuffers(opencl::Stream& stream, absl::Span<OpContext> items,
                                 opencl::Map map) const {
    const int64_t element_bytes = ElementBytes(dtype());
    if (IsImage(map.b)) {
      const opencl::Memory image = map.b;
      RAGTIME_ASSIGN_OR_RETURN(map.b, stream.Allocate(image->bytes));
      RAGTIME_RETURN_IF_ERROR(
          opencl::Reformat(stream, storage(), image, {{0, image->bytes / element_bytes}}, map.b));
    }
    if (!WritesImage()) return map.Run(stream);

    int64_t elements = 0;
    for (OpContext& context : items) elements += context.output().size();
    const opencl::Memory output = map.output;
    RAGTIME_ASSIGN_OR_RETURN(map.output, stream.Allocate(elements * element_bytes));
    RAGTIME_RETURN_IF_ERROR(map.Run(stream));
    return opencl::Reformat(stream, storage(), map.output, {{0, elements}}, output);
  }

  const Geometry geometry_;
  const kernels::Activation activation_;
  const bool has_residual_;
  const bool in_columns_;  // Whether the weights as given have a filter in each column.
  const bool takes_images_;
  Shape kernel_;  // Empty for a product.
  opencl::Filters filters_ = {};
  Tensor weights_;
};

std::unique_ptr<Operator> MakeConv(Parts& parts) { return std::make_unique<Conv>(parts); }

}  // namespace ragtime::ops::cl

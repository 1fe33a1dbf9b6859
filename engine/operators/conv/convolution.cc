#include "engine/operators/conv/convolution.h"

#include <utility>

#include "base/status.h"
#include "engine/framework/narrow_weights.h"
#include "engine/framework/node_reader.h"

namespace ragtime::ops {

Convolution::Convolution(NodeReader& node, Geometry::Kind kind, FilterPacker packer)
    : isa_(node.isa()),
      geometry_(node, kind),
      epilogue_(node),
      is_conv_transpose_(kind == Geometry::kConvTranspose),
      groups_(node.Int("group", 1)),
      packer_(std::move(packer)) {
  if (groups_ < 1) node.Fail(Invalid("group must be positive"));
}

absl::Status Convolution::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  const Dims& weights = packer_.WeightShape(in);
  if (weights.size() < 3 || NumElements(weights) == 0 ||
      DefinitelyUnequal(weights[0] / groups_ * groups_, weights[0])) {
    return Invalid("weights of shape {} are not filters in {} groups", ToString(weights), groups_);
  }
  RAGTIME_ASSIGN_OR_RETURN(Dims shape,
                           geometry_.OutputShape(in[kX].shape, DimSpan(weights).subspan(2)));
  const auto [channels, filters] = InputAndOutputChannels(weights);
  if (DefinitelyUnequal(shape.back(), channels)) {
    return Invalid("its input has {} channels, but weights of shape {} in {} groups take {}",
                   shape.back().number(), ToString(weights), groups_, channels.number());
  }
  if (in[kBias].present() && !MayEqual(in[kBias].shape, {filters})) {
    return Invalid("its bias has shape {}, but it has {} filters", ToString(in[kBias].shape),
                   filters.ToString());
  }
  shape.back() = filters;
  return Epilogue::Infer(shape, in, out[0]);
}

void Convolution::ConstrainDims(ValueInfos in, DimConstraints& constraints) const {
  constraints.Equal(in[kX].shape.back(), InputAndOutputChannels(packer_.WeightShape(in)).first);
}

// A 1D convolution of one channel cuts raw audio samples into frames. It takes a whole stride of
// samples to make one row of its GEMM.
int64_t Convolution::RowsToFill(ValueInfos in) const {
  const Dims& weights = packer_.WeightShape(in);
  const bool frames = !is_conv_transpose_ && weights.size() == 3 && weights[1] * groups_ == 1;
  return kUsualRows * (frames ? geometry_.first_stride() : 1);
}

absl::StatusOr<std::vector<int>> Convolution::Prepare(ValueInfos in, WeightStore& store) {
  if (!packer_.CanPackAtLoad(in)) return std::vector<int>();
  RAGTIME_ASSIGN_OR_RETURN(
      format_, FormatToHold({in[kWeights].tensor}, FloatColumns(FiltersOf(in)), store.budget()));
  const Filters filters = FiltersOf(in);
  const auto pack = [&](Tensor& packed) { Pack(filters, in, packed); };
  return packer_.PackAtLoad(in, filters, PackedSize(filters), pack, store);
}

absl::Status Convolution::ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const {
  const ValueInfoList in = items[0].InputInfos();
  Filters filters = FiltersOf(in);
  filters.packed = packer_.packed();
  Tensor packed_now;
  if (filters.packed == nullptr) {
    const auto pack = [&](Tensor& packed) { Pack(filters, in, packed); };
    RAGTIME_ASSIGN_OR_RETURN(packed_now,
                             FilterPacker::PackForOneCall(PackedSize(filters), pack, workspace));
    filters.packed = &packed_now;
  }
  return Run(filters, items, workspace);
}

Filters Convolution::FiltersOf(ValueInfos in) const {
  const Dims& weights = packer_.WeightShape(in);
  const auto [channels, filters] = InputAndOutputChannels(weights);
  Filters result = {.groups = groups_,
                    .channels = channels.number() / groups_,
                    .filters = filters.number() / groups_,
                    .format = format_};
  for (const Dim& size : DimSpan(weights).subspan(2)) result.kernel.push_back(size.number());
  return result;
}

Shape Convolution::SumsShape(const Filters& filters, const Tensor& x) const {
  const kernels::Windows windows = geometry_.Resolve(x.shape(), filters.kernel);
  const kernels::WindowAxis axes[] = {windows.x, windows.y, windows.z};
  Shape shape = x.shape();
  shape.back() = filters.columns();
  for (size_t i = 0; i < filters.kernel.size(); ++i) {
    shape[shape.size() - 2 - i] = is_conv_transpose_ ? axes[i].input : axes[i].output;
  }
  return shape;
}

absl::Status Convolution::ForEachPixels(const Filters& filters, absl::Span<OpContext> items,
                                        absl::FunctionRef<absl::Status(Pixels&)> compute) const {
  const auto geometry_of = [&](const Tensor& x) {
    return ItemGeometry{SumsShape(filters, x), geometry_.Resolve(x.shape(), filters.kernel)};
  };
  return ops::ForEachPixels(items, epilogue_, geometry_of, compute);
}

std::pair<Dim, Dim> Convolution::InputAndOutputChannels(DimSpan weights) const {
  const Dim grouped = weights[1] * groups_;
  return is_conv_transpose_ ? std::pair(weights[0], grouped) : std::pair(grouped, weights[0]);
}

}  // namespace ragtime::ops

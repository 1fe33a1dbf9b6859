#include "engine/operators/conv/convolution.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "engine/framework/node_reader.h"
#include "engine/operators/matmul/gemm.h"

namespace ragtime::ops {

Convolution::Convolution(NodeReader& node, Geometry::Kind kind, std::string form,
                         std::vector<int> packs)
    : isa_(node.isa()),
      geometry_(node, kind),
      epilogue_(node),
      spreads_(kind == Geometry::kConvTranspose),
      groups_(node.Int("group", 1)),
      matrix_transposed_(node.internal() ? node.Find<int64_t>("transposed") : std::nullopt),
      form_(std::move(form)),
      packs_(std::move(packs)) {
  if (groups_ < 1) node.Fail(Invalid("group must be positive"));
}

absl::Status Convolution::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  const Dims weights = WeightShape(in);
  if (matrix_transposed_) {
    RAGTIME_ASSIGN_OR_RETURN(const Dims shape,
                             ProductShape(in[kX].shape, {weights[1], weights[0]}));
    return Epilogue::Infer(shape, in, out[0]);
  }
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
  constraints.Equal(in[kX].shape.back(), InputAndOutputChannels(WeightShape(in)).first);
}

bool Convolution::CanBatch(ValueInfos in) const {
  return std::ranges::all_of(packs_,
                             [&](int i) { return !in[i].present() || in[i].is_constant(); });
}

// Where it cuts raw samples into frames, a whole stride of them makes one row.
int64_t Convolution::RowsToFill(ValueInfos in) const {
  const Dims weights = WeightShape(in);
  const bool frames = !spreads_ && weights.size() == 3 && weights[1] * groups_ == 1;
  return kUsualRows * (frames ? geometry_.first_stride() : 1);
}

absl::StatusOr<std::vector<int>> Convolution::Prepare(ValueInfos in, WeightStore& store) {
  // Infer has checked the weights, unless the input's rank is unknown.
  if (!CanBatch(in) || !in[kX].has_rank) return std::vector<int>();
  prepared_shape_ = in[kWeights].shape;
  WeightStore::Key key = {
      {}, fmt::format("{} in {} groups, {}", form_, groups_, matrix_transposed_.value_or(1))};
  for (const int i : packs_) key.first.push_back(in[i].tensor);
  RAGTIME_ASSIGN_OR_RETURN(packed_, store.Prepare(key, DType::kUint32, {PackedSize(FiltersOf(in))},
                                                  [&](Tensor& packed) { Fill(in, packed); }));
  return packs_;
}

absl::Status Convolution::ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const {
  const ValueInfoList in = items[0].InputInfos();
  Filters filters = FiltersOf(in);
  Tensor packed_now;
  filters.packed = packed_.present() ? &packed_ : &packed_now;
  if (!packed_.present()) {
    RAGTIME_ASSIGN_OR_RETURN(packed_now, workspace.Allocate(DType::kUint32, {PackedSize(filters)}));
    Fill(in, packed_now);
  }
  return Run(filters, items, workspace);
}

Convolution::Filters Convolution::FiltersOf(ValueInfos in) const {
  const Dims weights = WeightShape(in);
  const auto [channels, filters] = InputAndOutputChannels(weights);
  Filters result = {groups_,
                    channels.number() / groups_,
                    filters.number() / groups_,
                    {},
                    matrix_transposed_ == 0};
  for (const Dim& size : DimSpan(weights).subspan(2)) result.kernel.push_back(size.number());
  return result;
}

Shape Convolution::SumsShape(const Filters& filters, const Tensor& x) const {
  const kernels::Windows windows = geometry_.Resolve(x.shape(), filters.kernel);
  const kernels::WindowAxis axes[] = {windows.x, windows.y, windows.z};
  Shape shape = x.shape();
  shape.back() = filters.columns();
  for (size_t i = 0; i < filters.kernel.size(); ++i) {
    shape[shape.size() - 2 - i] = spreads_ ? axes[i].input : axes[i].output;
  }
  return shape;
}

absl::Status Convolution::ForEachPixels(const Filters& filters, absl::Span<OpContext> items,
                                        absl::FunctionRef<absl::Status(Pixels&)> compute) const {
  Pixels pixels;
  const auto flush = [&] { return pixels.rows() > 0 ? compute(pixels) : absl::OkStatus(); };
  for (OpContext* last = nullptr; OpContext & context : items) {
    const Shape shape = SumsShape(filters, context.input(kX));
    const int64_t rows = CountElements(shape) / filters.columns();
    kernels::Windows windows = geometry_.Resolve(context.input(kX).shape(), filters.kernel);
    if (matrix_transposed_) windows.x.input = windows.x.output = rows;

    const bool matches = Epilogue::Matches(context, CountElements(shape));
    if (!matches || last == nullptr || !context.output().Follows(last->output()) ||
        (context.has_input(kResidual) &&
         !context.input(kResidual).Follows(last->input(kResidual)))) {
      RAGTIME_RETURN_IF_ERROR(flush());
      pixels = {{},
                context.output().dtype(),
                context.output().mutable_data(),
                Epilogue::Residual(context),
                epilogue_.Activation(context)};
    }
    pixels.Add(context, windows, rows);
    last = matches ? &context : nullptr;
    if (matches) continue;
    RAGTIME_ASSIGN_OR_RETURN(Tensor sums, context.Allocate(DType::kFloat32, shape));
    pixels = {std::move(pixels.parts), sums.dtype(), sums.mutable_data()};
    RAGTIME_RETURN_IF_ERROR(flush());
    epilogue_.Apply(context, sums);
    pixels = {};
  }
  return flush();
}

Dims Convolution::WeightShape(ValueInfos in) const {
  const Dims& shape = in[kWeights].present() ? in[kWeights].shape : prepared_shape_;
  return matrix_transposed_ == 0 ? Dims{shape[1], shape[0]} : shape;
}

std::pair<Dim, Dim> Convolution::InputAndOutputChannels(DimSpan weights) const {
  const Dim grouped = weights[1] * groups_;
  return spreads_ ? std::pair(weights[0], grouped) : std::pair(grouped, weights[0]);
}

void Convolution::Fill(ValueInfos in, Tensor& packed) const {
  std::fill_n(packed.mutable_data(), packed.byte_size(), std::byte{0});
  Pack(FiltersOf(in), in, packed);
}

}  // namespace ragtime::ops

#include "engine/operators/conv/convolution.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "engine/framework/node_reader.h"
#include "engine/operators/matmul/gemm.h"

namespace ragtime::ops {
namespace {

// Whether the output of `next`, and its residual if it has one, start where those of `item` end.
bool AreAdjacent(OpContext& item, OpContext& next) {
  if (!next.output().Follows(item.output())) return false;
  return !next.has_input(kResidual) || next.input(kResidual).Follows(item.input(kResidual));
}

}  // namespace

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
  while (!items.empty()) {
    const ItemSums first = SumsOf(filters, items[0]);
    if (first.needs_broadcast) {
      RAGTIME_RETURN_IF_ERROR(ComputeThenBroadcast(items[0], first, compute));
      items.remove_prefix(1);
      continue;
    }
    Pixels pixels = JoinLeadingItems(filters, items, first);
    items.remove_prefix(pixels.parts.size());
    if (pixels.rows() > 0) RAGTIME_RETURN_IF_ERROR(compute(pixels));
  }
  return absl::OkStatus();
}

Convolution::ItemSums Convolution::SumsOf(const Filters& filters, OpContext& item) const {
  const Tensor& x = item.input(kX);
  ItemSums sums = {SumsShape(filters, x), geometry_.Resolve(x.shape(), filters.kernel)};
  const int64_t count = CountElements(sums.shape);
  sums.rows = count / filters.columns();
  sums.needs_broadcast = !Epilogue::Matches(item, count);
  if (matrix_transposed_) {  // A matrix multiplication's rows are the pixels of one line.
    sums.windows.x.input = sums.rows;
    sums.windows.x.output = sums.rows;
  }
  return sums;
}

Pixels Convolution::JoinLeadingItems(const Filters& filters, absl::Span<OpContext> items,
                                     const ItemSums& first) const {
  Pixels pixels = {.parts = {},
                   .dtype = items[0].output().dtype(),
                   .output = items[0].output().mutable_data(),
                   .residual = Epilogue::Residual(items[0]),
                   .activation = epilogue_.Activation(items[0])};
  pixels.Add(items[0], first.windows, first.rows);
  for (size_t i = 1; i < items.size() && AreAdjacent(items[i - 1], items[i]); ++i) {
    const ItemSums sums = SumsOf(filters, items[i]);
    if (sums.needs_broadcast) break;
    pixels.Add(items[i], sums.windows, sums.rows);
  }
  return pixels;
}

absl::Status Convolution::ComputeThenBroadcast(
    OpContext& item, const ItemSums& sums, absl::FunctionRef<absl::Status(Pixels&)> compute) const {
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, item.Allocate(DType::kFloat32, sums.shape));
  Pixels pixels = {.parts = {}, .dtype = scratch.dtype(), .output = scratch.mutable_data()};
  pixels.Add(item, sums.windows, sums.rows);
  if (pixels.rows() > 0) RAGTIME_RETURN_IF_ERROR(compute(pixels));
  epilogue_.Apply(item, scratch);
  return absl::OkStatus();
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

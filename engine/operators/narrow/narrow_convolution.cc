#include "engine/operators/narrow/narrow_convolution.h"

#include <algorithm>

#include "base/status.h"
#include "engine/operators/axes.h"
#include "engine/operators/narrow/blocks.h"

namespace ragtime::ops {
namespace {

// The weights come after an offset, a scale and a bias for each column.
int64_t WeightsStart(int64_t columns) {
  return kernels::RoundUp(3 * columns, kernels::kCacheLineFloats);
}

// Whether each pixel of the input is a patch as it lies.
bool IsPointwise(const kernels::Windows& windows) {
  return std::ranges::all_of(
      std::array{windows.z, windows.y, windows.x}, [](const kernels::WindowAxis& axis) {
        return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output;
      });
}

}  // namespace

NarrowConvolution::NarrowConvolution(NodeReader& node, kernels::Element element,
                                     const std::string& form, std::vector<int> packs)
    : Convolution(node, Geometry::kConv, form, std::move(packs)),
      tile_(*kernels::WordTiles(isa_, element).back()) {}

absl::Status NarrowConvolution::Infer(Facts in, absl::Span<Fact> out) const {
  RAGTIME_RETURN_IF_ERROR(Convolution::Infer(in, out));
  for (const auto& [input, what] : {std::pair(kScales, "weights' scale"),
                                    {kWeightZero, "weights' zero point"},
                                    {kOffsets, "bias"}}) {
    const Dim size = Product(in[input].shape);
    if (Clash(size, 1) && Clash(size, out[0].shape.back())) {
      return Invalid("its {} has shape {}, but it has {} filters", what, ToString(in[input].shape),
                     out[0].shape.back().ToString());
    }
  }
  RAGTIME_RETURN_IF_ERROR(CheckScalar(in[kXScale], "its input's scale"));
  return CheckScalar(in[kXZero], "its input's zero point");
}

Work NarrowConvolution::Describe(Facts in, Facts out) const {
  const Filters filters = FiltersOf(in);
  const DimSpan shape = out[0].shape;
  return {tile_.name, Product(shape.first(shape.size() - 1)) * filters.columns() * filters.depth()};
}

void NarrowConvolution::Finish(const Filters& filters, const Pixels& pixels,
                               const Sums& sums) const {
  const Call& call = *sums.part.call;
  const int64_t at = sums.row * filters.columns() + sums.column;
  FinishOf(filters, sums)
      .ToFloats(sums.values, call.has_input(kXScale) ? *call.input(kXScale).data<float>() : 1,
                pixels.residual != nullptr ? pixels.residual + at : nullptr,
                pixels.activation.From(sums.column),
                {static_cast<float*>(pixels.output) + at, sums.values.rows, sums.values.columns,
                 filters.columns()});
}

absl::Status NarrowConvolution::Convolve(const Filters& filters, Pixels& pixels,
                                         Workspace& workspace) const {
  const Tensor& first = pixels.parts[0].x;
  const int64_t pixel_bytes = first.shape().back() * ElementBytes(first.dtype());
  const int64_t group_bytes = pixel_bytes / filters.groups;
  const int64_t patch_bytes = filters.taps() * group_bytes;
  const BlockedProduct blocked = {ProductOf(filters), WeightsOf(filters), pixels.rows(),
                                  filters.groups,
                                  kernels::RoundUp(patch_bytes, 2)};  // As long as a row of shorts.

  const auto encode = [&](const Block& block) {
    pixels.ForEachPart(
        block.first, block.first + block.rows,
        [&](const Pixels::Part& part, int64_t begin, int64_t end) {
          kernels::Matrix<const std::byte> patches = {block.patches, end - begin, patch_bytes,
                                                      blocked.patch_bytes};
          if (IsPointwise(part.windows)) {
            patches.data =
                part.x.data() + (begin - part.begin) * pixel_bytes + block.group * group_bytes;
            patches.row_stride = pixel_bytes;
          } else {
            std::vector<std::byte> padding(group_bytes);
            FillPadding(filters, *part.call, absl::MakeSpan(padding));
            Pixels::Gather(part, begin, block.group, filters.groups, padding.data(),
                           {block.patches, patches.rows, patch_bytes, patches.row_stride});
          }
          Encode(blocked.product, *part.call, patches,
                 block.words + (begin - block.first) * blocked.product.row_size());
        });
  };
  const auto finish = [&](const Block& block, int64_t column, kernels::Matrix<const int32_t> sums) {
    pixels.ForEachPart(
        block.first, block.first + block.rows,
        [&](const Pixels::Part& part, int64_t begin, int64_t end) {
          Finish(filters, pixels,
                 {part,
                  begin,
                  block.group * filters.filters + column,
                  {&sums(begin - block.first, 0), end - begin, sums.columns, sums.row_stride}});
        });
  };
  return blocked.Run(workspace, encode, finish);
}

const uint32_t* NarrowConvolution::WeightsOf(const Filters& filters) {
  return filters.packed.data<uint32_t>() + WeightsStart(filters.columns());
}

kernels::Finish NarrowConvolution::FinishOf(const Filters& filters, const Sums& sums) const {
  const float* floats = filters.packed.data<float>() + sums.column;
  return {isa_,
          tile_.encoding == kernels::Encoding::kBfloats ? kernels::SumKind::kFloats
                                                        : kernels::SumKind::kIntegers,
          filters.packed.data<int32_t>() + sums.column, floats + filters.columns(),
          floats + 2 * filters.columns()};
}

int64_t NarrowConvolution::PackedSize(const Filters& filters) const {
  return WeightsStart(filters.columns()) + WeightsSize(filters);
}

void NarrowConvolution::Pack(const Filters& filters, Facts in, Tensor& packed) const {
  const int64_t columns = filters.columns();
  for (int64_t filter = 0; filter < columns; ++filter) {
    const auto element = [&](int input, double fallback) {
      return in[input].present() ? in[input].tensor->DoubleAt(filter % in[input].tensor->size())
                                 : fallback;
    };
    packed.mutable_data<int32_t>()[filter] = static_cast<int32_t>(element(kOffsets, 0));
    packed.mutable_data<float>()[columns + filter] = static_cast<float>(element(kScales, 1));
    packed.mutable_data<float>()[2 * columns + filter] = static_cast<float>(element(kBias, 0));
    PackFilter(filters, in, filter, packed.mutable_data<uint32_t>() + WeightsStart(columns));
  }
}

absl::Status NarrowConvolution::Run(const Filters& filters, absl::Span<Call> items,
                                    Workspace& workspace) const {
  return ForEachPixels(filters, items,
                       [&](Pixels& pixels) { return Convolve(filters, pixels, workspace); });
}

}  // namespace ragtime::ops

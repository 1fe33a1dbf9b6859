#include "engine/operators/quantized/narrow_convolution.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "engine/framework/axes.h"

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

// For shallow products, std::fill_n's one element at a time would show.
template <typename T>
void Repeat(T* to, int64_t count, T value) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

float CommonScale(const OpContext& context) {
  return context.has_input(kXScale) ? *context.input(kXScale).data<float>() : 1;
}

int64_t PixelBytes(const Pixels::Part& part) {
  return part.x.shape().back() * ElementBytes(part.x.dtype());
}

// If the input of all the parts is one matrix of patches, its start.
const std::byte* PatchesInPlace(const Pixels& pixels, const Block& block) {
  const std::byte* start = nullptr;
  const Tensor* last = nullptr;
  bool joined = true;
  pixels.ForEachPart(block.first, block.first + block.rows,
                     [&](const Pixels::Part& part, int64_t begin, int64_t /*end*/) {
                       if (last == nullptr)
                         start = part.x.data() + (begin - part.begin) * part.x.shape().back();
                       joined = joined && IsPointwise(part.windows) &&
                                (last == nullptr || part.x.Follows(*last));
                       last = &part.x;
                     });
  return joined ? start : nullptr;
}

}  // namespace

int64_t NarrowConvolution::PatchStride(const Filters& filters, const Pixels::Part& part) {
  return kernels::RoundUp(filters.taps() * PixelBytes(part) / filters.groups, sizeof(uint32_t));
}

NarrowConvolution::NarrowConvolution(NodeReader& node, kernels::Element element,
                                     const std::string& form, std::vector<int> packs)
    : Convolution(node, Geometry::kConv, form, std::move(packs)),
      tile_(*kernels::WordTiles(isa_, element).back()) {}

absl::Status NarrowConvolution::Infer(ValueInfos in, absl::Span<ValueInfo> out) const {
  RAGTIME_RETURN_IF_ERROR(Convolution::Infer(in, out));
  for (const auto& [input, what] : {std::pair(kScales, "weights' scale"),
                                    {kWeightZero, "weights' zero point"},
                                    {kOffsets, "bias"}}) {
    const Dim size = NumElements(in[input].shape);
    if (DefinitelyUnequal(size, 1) && DefinitelyUnequal(size, out[0].shape.back())) {
      return Invalid("its {} has shape {}, but it has {} filters", what, ToString(in[input].shape),
                     out[0].shape.back().ToString());
    }
  }
  RAGTIME_RETURN_IF_ERROR(CheckScalar(in[kXScale], "its input's scale"));
  return CheckScalar(in[kXZero], "its input's zero point");
}

KernelInfo NarrowConvolution::Describe(ValueInfos in, ValueInfos out) const {
  const Filters filters = FiltersOf(in);
  const DimSpan shape = out[0].shape;
  return {tile_.name,
          NumElements(shape.first(shape.size() - 1)) * filters.columns() * filters.depth()};
}

void NarrowConvolution::Finish(const Filters& filters, const Pixels& pixels,
                               const Sums& sums) const {
  const OpContext& context = *sums.part.context;
  const int64_t at = sums.row * filters.columns() + sums.column;
  FinishOf(filters, sums.column)
      .ToFloats(sums.values, CommonScale(context),
                pixels.residual != nullptr ? pixels.residual + at : nullptr,
                pixels.activation.From(sums.column),
                {static_cast<float*>(pixels.output) + at, sums.values.rows, sums.values.columns,
                 filters.columns()});
}

std::optional<kernels::WordScaling> NarrowConvolution::ScalingOf(const Filters& filters,
                                                                 const Pixels& pixels,
                                                                 const Block& block,
                                                                 int64_t column) const {
  const int64_t at = block.first * filters.columns() + column;
  return FinishOf(filters, column)
      .ScalingTo({static_cast<float*>(pixels.output) + at, block.rows, filters.columns()},
                 block.row_scales, pixels.residual != nullptr ? pixels.residual + at : nullptr,
                 pixels.activation);
}

absl::Status NarrowConvolution::Convolve(const Filters& filters, Pixels& pixels,
                                         Workspace& workspace) const {
  const BlockedProduct blocked = {ProductOf(filters), WeightsOf(filters), pixels.rows(),
                                  filters.groups, PatchStride(filters, pixels.parts[0])};
  const kernels::PackedGemm& product = blocked.product;

  const auto multiply = [&](const Block& block, const kernels::WordRows& rows, int64_t own) {
    const int64_t column = block.group * filters.filters + own, width = product.Width(own);
    const auto scaling = width % kernels::kScaledColumns == 0
                             ? ScalingOf(filters, pixels, block, column)
                             : std::nullopt;
    if (scaling) {
      product.Multiply(rows, block.weights, own, *scaling);
      if (pixels.activation.only_bounds()) return;
      return kernels::Activate(isa_, pixels.activation.From(column),
                               {scaling->floats, block.rows, width, scaling->stride});
    }
    const kernels::Matrix<const int32_t> sums =
        product.Multiply(rows, block.weights, own, block.sums);
    pixels.ForEachPart(
        block.first, block.first + block.rows,
        [&](const Pixels::Part& part, int64_t begin, int64_t end) {
          Finish(filters, pixels,
                 {part,
                  begin,
                  column,
                  {&sums(begin - block.first, 0), end - begin, sums.columns, sums.row_stride}});
        });
  };
  const auto rows_of = [&](const Block& block) {
    return OnlyTerm(product, *pixels.parts[0].context)
               ? PatchesAsRows(filters, pixels, product, block)
               : EncodedRows(filters, pixels, product, block);
  };
  return blocked.Run(workspace, rows_of, multiply);
}

kernels::Matrix<const std::byte> NarrowConvolution::Gather(const Filters& filters,
                                                           const Pixels::Part& part, int64_t begin,
                                                           int64_t end, const Block& block) const {
  const int64_t group_bytes = PixelBytes(part) / filters.groups;
  const int64_t stride = PatchStride(filters, part);
  const kernels::Matrix<std::byte> patches = {block.patches + (begin - block.first) * stride,
                                              end - begin, filters.taps() * group_bytes, stride};
  std::vector<std::byte> padding(group_bytes);
  FillPadding(filters, *part.context, absl::MakeSpan(padding));
  Pixels::Gather(part, begin, block.group, filters.groups, padding.data(), patches);
  return {patches.data, patches.rows, patches.columns, stride};
}

kernels::WordRows NarrowConvolution::EncodedRows(const Filters& filters, const Pixels& pixels,
                                                 const kernels::PackedGemm& product,
                                                 const Block& block) const {
  pixels.ForEachPart(
      block.first, block.first + block.rows,
      [&](const Pixels::Part& part, int64_t begin, int64_t end) {
        const int64_t row = begin - block.first, pixel = PixelBytes(part),
                      own = pixel / filters.groups;
        const kernels::Matrix<const std::byte> in_place = {
            part.x.data() + (begin - part.begin) * pixel + block.group * own, end - begin, own,
            pixel};
        Repeat(block.row_scales + row, end - begin, CommonScale(*part.context));
        Encode(product, *part.context,
               IsPointwise(part.windows) ? in_place : Gather(filters, part, begin, end, block),
               block.words + row * product.row_size());
      });
  return product.Rows(block.words, block.rows);
}

// The block's words hold only each row's term.
kernels::WordRows NarrowConvolution::PatchesAsRows(const Filters& filters, const Pixels& pixels,
                                                   const kernels::PackedGemm& product,
                                                   const Block& block) const {
  const bool whole_words =
      filters.groups == 1 && PixelBytes(pixels.parts[0]) == PatchStride(filters, pixels.parts[0]);
  const std::byte* in_place = whole_words ? PatchesInPlace(pixels, block) : nullptr;
  pixels.ForEachPart(block.first, block.first + block.rows,
                     [&](const Pixels::Part& part, int64_t begin, int64_t end) {
                       const int64_t row = begin - block.first;
                       Repeat(block.row_scales + row, end - begin, CommonScale(*part.context));
                       Repeat(block.words + row, end - begin, *OnlyTerm(product, *part.context));
                       if (in_place == nullptr) Gather(filters, part, begin, end, block);
                     });
  const bool alike =
      std::memcmp(block.words + 1, block.words, (block.rows - 1) * sizeof(uint32_t)) == 0;
  return {block.words, alike ? 0 : 1,
          reinterpret_cast<const uint32_t*>(in_place != nullptr ? in_place : block.patches),
          product.words, block.rows};
}

const uint32_t* NarrowConvolution::WeightsOf(const Filters& filters) {
  return filters.packed->data<uint32_t>() + WeightsStart(filters.columns());
}

kernels::Finish NarrowConvolution::FinishOf(const Filters& filters, int64_t column) const {
  const float* floats = filters.packed->data<float>() + column;
  return {isa_,
          tile_.encoding == kernels::Encoding::kBfloats ? kernels::SumKind::kFloats
                                                        : kernels::SumKind::kIntegers,
          filters.packed->data<int32_t>() + column, floats + filters.columns(),
          floats + 2 * filters.columns()};
}

int64_t NarrowConvolution::PackedSize(const Filters& filters) const {
  return WeightsStart(filters.columns()) + WeightsSize(filters);
}

void NarrowConvolution::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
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

absl::Status NarrowConvolution::Run(const Filters& filters, absl::Span<OpContext> items,
                                    Workspace& workspace) const {
  return ForEachPixels(filters, items,
                       [&](Pixels& pixels) { return Convolve(filters, pixels, workspace); });
}

}  // namespace ragtime::ops

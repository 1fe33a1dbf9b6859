#include "engine/operators/conv/dense.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "kernels/panels/any_floats.h"
#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

kernels::FloatLayout GroupLayout(kernels::Isa isa, const Filters& filters) {
  return {isa, filters.format, filters.depth(), filters.filters};
}

}  // namespace

int64_t DenseSize(kernels::Isa isa, const Filters& filters) {
  return filters.groups * GroupLayout(isa, filters).size();
}

void PackDense(kernels::Isa isa, const Filters& filters, const float* weights, const float* bias,
               float* packed) {
  const kernels::FloatLayout layout = GroupLayout(isa, filters);
  for (int64_t first = 0; first < filters.columns(); first += filters.filters) {
    layout.PackFilters(weights + first * layout.depth, filters.taps(),
                       bias != nullptr ? bias + first : nullptr, packed);
    packed += layout.size();
  }
}

// A task is one group of one block of pixels, which may come from several items. It has a tile
// for each panel. Threads that share the tiles of a task each gather its patches.
absl::Status ConvolveDense(kernels::Isa isa, const Filters& filters, const Pixels& pixels,
                           Workspace& workspace) {
  const kernels::FloatLayout layout = GroupLayout(isa, filters);
  const int64_t depth = filters.depth();
  const int64_t block = kernels::BlockRows(pixels.rows(), depth);
  const int64_t blocks = kernels::CeilDiv(pixels.rows(), block);
  const int64_t panels = layout.panels();
  const int64_t cost = block * depth * (1 + filters.filters / Parallel::kMultiplyAddsPerElement);
  const Parallel::Split split =
      workspace.parallel().Divide(filters.groups * blocks * panels, cost / panels);
  const int64_t room =
      kernels::RoundUp(std::min(block, pixels.rows()) * depth, kernels::kCacheLineFloats);
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                           workspace.Allocate(DType::kFloat32, {split.threads, room}));
  const std::vector<float> padding(filters.channels);

  workspace.parallel().For(split, [&](int thread, int64_t first_tile, int64_t end_tile) {
    float* patches = scratch.mutable_data<float>() + thread * room;
    for (int64_t task = first_tile / panels; task * panels < end_tile; ++task) {
      const int64_t group = task / blocks;
      const int64_t first = task % blocks * block;
      const int64_t rows = std::min(block, pixels.rows() - first);
      pixels.ForEachPart(
          first, first + rows, [&](const Pixels::Part& item, int64_t begin, int64_t end) {
            Pixels::Gather(item, begin, group, filters.groups, padding.data(),
                           {reinterpret_cast<std::byte*>(patches + (begin - first) * depth),
                            end - begin, depth * int64_t{sizeof(float)}});
          });
      const int64_t offset = first * filters.columns() + group * filters.filters;
      const kernels::Gemm gemm = {
          .input = patches,
          .rows = rows,
          .weights = {isa, depth, filters.filters,
                      filters.packed->data<float>() + group * layout.size()},
          .residual = pixels.residual != nullptr ? pixels.residual + offset : nullptr,
          .activation = pixels.activation.From(group * filters.filters),
          .output = static_cast<float*>(pixels.output) + offset,
          .output_gap = filters.columns() - filters.filters};
      // A GEMM of 16 bits may cut the block in turn, and then has several tiles for each panel.
      const kernels::FloatGemm product = {filters.format, gemm};
      const int64_t each = product.tiles() / panels;
      product.Run(each * std::max<int64_t>(first_tile - task * panels, 0),
                  each * std::min(end_tile - task * panels, panels));
    }
  });
  return absl::OkStatus();
}

}  // namespace ragtime::ops

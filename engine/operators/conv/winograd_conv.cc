#include <algorithm>

#include "engine/operators/conv/convolution.h"
#include "kernels/winograd/winograd.h"

namespace ragtime::ops {

// Computes ragtime.Conv by Winograd's algorithm, for the nodes that UseWinograd chooses.
class WinogradConv : public Convolution {
 public:
  explicit WinogradConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, FilterPacker("winograd", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Filters filters = FiltersOf(in);
    return {filters.is_narrow() ? "winograd (16-bit weights)" : "winograd",
            NumElements(out[0].shape) * filters.depth()};
  }

 private:
  // A block has enough tiles for a GEMM to amortise reading its weights, and few enough to fit in
  // L2.
  static constexpr int64_t kBlockTiles = 6 * kernels::kTileRows;

  struct Tile {
    const Pixels::Part* part;
    int64_t index;
  };

  kernels::Winograd KernelFor(const Filters& filters) const {
    return {isa_, filters.channels, filters.filters, filters.format};
  }

  int64_t FloatColumns(const Filters& filters) const override { return filters.filters; }

  int64_t PackedSize(const Filters& filters) const override {
    return KernelFor(filters).PackedSize();
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    KernelFor(filters).Pack(in[kWeights].tensor->data<float>(),
                            in[kBias].present() ? in[kBias].tensor->data<float>() : nullptr,
                            packed.mutable_data<float>());
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    kernels::Winograd winograd = KernelFor(filters);
    winograd.packed = filters.packed->data<float>();
    return ForEachPixels(filters, items,
                         [&](Pixels& pixels) { return Convolve(winograd, pixels, workspace); });
  }

  // Threads take whole blocks of tiles if there are enough, and else share each block.
  static absl::Status Convolve(const kernels::Winograd& winograd, const Pixels& pixels,
                               Workspace& workspace) {
    const auto tiles_in = [](const Pixels::Part& part) {
      return part.x.shape()[0] * kernels::WinogradTile::Count(part.windows);
    };
    int64_t count = 0;
    for (const Pixels::Part& part : pixels.parts) count += tiles_in(part);
    RAGTIME_ASSIGN_OR_RETURN(Tensor list, workspace.Allocate(DType::kUint8, {count, sizeof(Tile)}));
    auto* const tiles = list.mutable_data<Tile>();
    for (Tile* next = tiles; const Pixels::Part& part : pixels.parts) {
      for (int64_t index = 0, end = tiles_in(part); index < end; ++index) *next++ = {&part, index};
    }

    Parallel& parallel = workspace.parallel();
    const int64_t blocks = kernels::CeilDiv(count, kBlockTiles);
    const int64_t cost = kBlockTiles * kernels::Winograd::kPoints * winograd.channels *
                         winograd.filters / Parallel::kMultiplyAddsPerElement;
    const Parallel::Split split = blocks >= 3 * int64_t{parallel.width()}
                                      ? parallel.Divide(blocks, cost, /*parts_per_thread=*/1)
                                      : Parallel::Split{.count = blocks, .parts = 1, .threads = 1};
    const int64_t room =
        kernels::CeilDiv(count, blocks) * (winograd.patch_size() + winograd.sums_size());
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kFloat32, {split.threads, room}));
    parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
      Serial serial(parallel);
      for (int64_t block = begin; block < end && parallel.Checkpoint(); ++block) {
        const int64_t first = count * block / blocks;
        RunBlock(
            winograd, pixels, absl::MakeSpan(tiles + first, tiles + count * (block + 1) / blocks),
            scratch.mutable_data<float>() + thread * room, split.parts > 1 ? serial : parallel);
      }
    });
    return absl::OkStatus();
  }

  static void RunBlock(const kernels::Winograd& winograd, const Pixels& pixels,
                       absl::Span<const Tile> tiles, float* scratch, Parallel& parallel) {
    const int64_t count = std::ssize(tiles);
    float* patches = scratch;
    float* sums = scratch + count * winograd.patch_size();
    parallel.For(count, winograd.patch_size(), [&](int64_t begin, int64_t end) {
      std::vector<float> spare(winograd.patch_size());
      for (int64_t i = begin; i < end; ++i) {
        const auto& [part, index] = tiles[i];
        winograd.Forward({part->windows, index}, part->x.data<float>(), spare.data(),
                         patches + i * winograd.patch_size());
      }
    });
    const int64_t weights = kernels::Winograd::kPoints * winograd.channels * winograd.filters;
    parallel.For(winograd.tasks(), weights / winograd.tasks(), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) winograd.Multiply(task, patches, count, sums);
    });
    if (parallel.stopped()) return;  // Sums that were never written could take the slow path below.
    parallel.For(count, winograd.sums_size(), [&](int64_t begin, int64_t end) {
      std::vector<float> spare(winograd.sums_size());
      for (int64_t i = begin; i < end; ++i) {
        const auto& [part, index] = tiles[i];
        const int64_t offset = part->begin * winograd.filters;
        const kernels::WinogradTile tile = {part->windows, index};
        const float* own_sums = sums + i * winograd.sums_size();
        const float* residual = pixels.residual != nullptr ? pixels.residual + offset : nullptr;
        float* output = static_cast<float*>(pixels.output) + offset;
        if (winograd.IsFinite(own_sums)) {
          winograd.Back(tile, own_sums, residual, pixels.activation, spare.data(), output);
        } else {
          winograd.Direct(tile, part->x.data<float>(), residual, pixels.activation, output);
        }
      }
    });
  }
};

std::unique_ptr<Operator> MakeWinogradConv1d(NodeReader& node);

std::unique_ptr<Operator> MakeWinogradConv(NodeReader& node) {
  const bool is_1d = node.input(kWeights).info.rank() == 3;
  return is_1d ? MakeWinogradConv1d(node) : Make<WinogradConv>(node);
}

}  // namespace ragtime::ops

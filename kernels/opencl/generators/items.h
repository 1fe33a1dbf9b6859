// Finding a thread's item, and its window, in a table that fields.h describes.

#ifndef RAGTIME_KERNELS_OPENCL_GENERATORS_ITEMS_H_
#define RAGTIME_KERNELS_OPENCL_GENERATORS_ITEMS_H_

#include "kernels/generators/schedule.h"
#include "kernels/opencl/fields.h"
#include "kernels/opencl/generators/stored.h"

namespace ragtime::opencl {

struct Items {
  // Defines `found`. Of items that start at the same position, only the last is not empty.
  void Bisect() {
    const Expr last = table.dim(1).max();
    const Expr steps = 32 - count_leading_zeros(max(last, 1));
    const RDom step(0, steps, "step");
    const Var position("position");
    found(position) = 0;
    const Expr candidate = min(found(position) + (1 << (steps - 1 - step)), last);
    found(position) = select(FieldOf(kFirst, candidate) <= position, candidate, found(position));
    kernels::StartAtZero(table);
  }

  Expr FieldOf(const Expr& field, const Expr& item) const {
    return table(field, unsafe_promise_clamped(item, 0, table.dim(1).max()));
  }
  Expr FieldAt(const Expr& field, const Expr& position) const {
    return FieldOf(field, found(position));
  }

  BufferInput<int32_t, 2> table{"items"};
  Func found{"found"};  // The item that a position of the output belongs to.
};

// The first inputs of a convolution or a pool.
template <typename T>
struct WindowInputs {
  // What one tap of one window reads.
  struct Tap {
    Expr inside;          // Whether it lies in the image,
    Expr inside_padding;  // or at least in its declared padding.
    Expr start;           // The place of the pixel's first channel, if it is inside.
  };

  // Defines `corner`, for any pixel: one past the end is the last, so tiles need no tails.
  void Locate() {
    items.Bisect();
    const Var pixel("pixel");
    const auto field = [&](int name) { return items.FieldAt(name, pixel); };
    const Expr own = min(pixel, pixels - 1) - field(kFirst);
    const Expr line = Quotient(own, field(kOutputWidth));
    const Expr image = Quotient(line, field(kOutputHeight));
    corner(pixel) = {field(kInputOffset) + image * field(kHeight) * field(kWidth) * channels,
                     (line - image * field(kOutputHeight)) * stride_y - field(kPadTop),
                     (own - line * field(kOutputWidth)) * stride_x - field(kPadLeft),
                     field(kHeight), field(kWidth)};
    kernels::StartAtZero(input);
  }

  Tap At(const Expr& pixel, const Expr& tap_x, const Expr& tap_y) const {
    const Halide::Tuple from = corner(pixel);
    const Expr y = from[1] + tap_y * dilation_y, x = from[2] + tap_x * dilation_x;
    const Expr inside = y >= 0 && y < from[3] && x >= 0 && x < from[4];
    return {inside,
            y < items.FieldAt(kPaddedBottom, pixel) && x < items.FieldAt(kPaddedRight, pixel),
            from[0] + select(inside, y * from[4] + x, 0) * channels};
  }

  Expr Read(const Expr& inside, const Expr& place, const Expr& padding) const {
    return select(inside, Load(input, select(inside, place, 0)), padding);
  }

  void ComputeAt(const Func& output, const Var& thread) {
    items.found.compute_at(output, thread);
    corner.compute_at(output, thread);
  }

  Items items;
  Halide::GeneratorInput<int32_t> kernel_y{"kernel_y"}, stride_y{"stride_y"},
      dilation_y{"dilation_y"};
  Halide::GeneratorInput<int32_t> kernel_x{"kernel_x"}, stride_x{"stride_x"},
      dilation_x{"dilation_x"};
  Halide::GeneratorInput<int32_t> columns{"columns"}, groups{"groups"},
      pixels{"pixels"};  // The output's sizes.
  BufferInput<T> input{"input"};
  Halide::GeneratorInput<int32_t> channels{"channels"};  // Of all groups.
  Func corner{"corner"};  // The start of a window's image, its top and left, and the image's size.
};

// Gives each thread a tile of an output (column, group, pixel). Neighbouring threads take
// neighbouring columns, and go on to the next pixels, so that narrow layers leave none idle.
struct Tiles {
  void Apply(Func output, int columns, int pixels) const {
    constexpr auto kGuard = Halide::TailStrategy::GuardWithIf;
    const std::vector<Var> axes = output.args();
    const Var across("across"), down("down"), block("block");
    output.split(axes[0], across, column, columns, kGuard)
        .split(axes[2], down, pixel, pixels, kGuard)
        .reorder(column, pixel, across, axes[1], down)
        .fuse(across, axes[1], across)
        .fuse(across, down, across)
        .gpu_tile(across, block, thread, kThreads, kGuard)
        .unroll(column)
        .unroll(pixel);
  }

  Var thread{"thread"}, column{"column_of_tile"}, pixel{"pixel_of_tile"};
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_GENERATORS_ITEMS_H_

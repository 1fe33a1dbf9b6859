// Expands the operators on images in NCHW.

#include <algorithm>
#include <numeric>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

ValueId BlockSize(Expansion& e) {
  const auto size = e.reader().Require<int64_t>("blocksize");
  if (size < 1 || size > kMaxElements || e.RankOf(e.input(0)) != 4)
    e.Fail(Invalid("it needs an input of four axes, and a positive blocksize"));
  return e.List({size});
}

ValueId Reshaped(Expansion& e, ValueId x, std::vector<ValueId> sizes) {
  return e("Reshape", {x, e.Concat(std::move(sizes))}, {{"allowzero", int64_t{1}}});
}

void DepthToSpace(Expansion& e) {
  const ValueId x = e.input(0), block = BlockSize(e), n = e.Size(x, 0), h = e.Size(x, 2),
                w = e.Size(x, 3);
  const ValueId c = e("Div", {e.Size(x, 1), e("Mul", {block, block})});
  const ValueId blocks =
      e.reader().Choice<bool>("mode", {"DCR", "CRD"})
          ? e.Transpose(Reshaped(e, x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3})
          : e.Transpose(Reshaped(e, x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2});
  e.Output(Reshaped(e, blocks, {n, c, e("Mul", {h, block}), e("Mul", {w, block})}));
}

void SpaceToDepth(Expansion& e) {
  const ValueId x = e.input(0), block = BlockSize(e), n = e.Size(x, 0), c = e.Size(x, 1);
  const ValueId h = e("Div", {e.Size(x, 2), block}), w = e("Div", {e.Size(x, 3), block});
  const bool channels_first = e.reader().Choice<bool>("mode", {"DCR", "CRD"});
  const Shape order = channels_first ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  const ValueId blocks = e.Transpose(Reshaped(e, x, {n, c, h, block, w, block}), order);
  e.Output(Reshaped(e, blocks, {n, e("Mul", {c, e("Mul", {block, block})}), h, w}));
}

void CenterCropPad(Expansion& e) {
  Shape axes(e.RankOf(e.input(0)));
  std::iota(axes.begin(), axes.end(), 0);
  const ValueId named = e.List(e.reader().Find<Shape>("axes").value_or(axes));
  const ValueId growth =
      e("Sub", {e.Cast(e.input(1), DType::kInt64), e("Gather", {e("Shape", {e.input(0)}), named})});
  const ValueId before = e("Div", {growth, e.Int(2)});
  e.Output(e("Pad", {e.input(0), e.Concat({before, e("Sub", {growth, before})}), kNoValue, named}));
}

// The channels are pooled as if they were an axis of an image.
void LRN(Expansion& e) {
  NodeReader& node = e.reader();
  const ValueId x = e.input(0);
  const int64_t size = std::max<int64_t>(node.Require<int64_t>("size"), 0);
  const ValueId squares = e.Unsqueeze(e.Reshape(e("Mul", {x, x}), {0, 0, -1}), {1});
  const ValueId means = e("AveragePool", {squares},
                          {{"kernel_shape", Shape{size, 1}},
                           {"pads", Shape{(size - 1) / 2, 0, size / 2, 0}},
                           {"count_include_pad", int64_t{1}}});
  const ValueId scaled =
      e("Mul", {e("Reshape", {means, e("Shape", {x})}), e.Like(node.Float("alpha", 1e-4F), x)});
  e.Output(e("Div", {x, e("Pow", {e("Add", {scaled, e.Like(node.Float("bias", 1), x)}),
                                  e.Like(node.Float("beta", 0.75F), x)})}));
}

void GlobalLpPool(Expansion& e) {
  const ValueId x = e.input(0);
  const auto p = static_cast<double>(e.reader().Int("p", 2));
  Shape axes(std::max(e.RankOf(x) - 2, 1));
  std::iota(axes.begin(), axes.end(), 2);
  e.Output(e("Pow", {e("ReduceSum", {e("Pow", {e("Abs", {x}), e.Like(p, x)}), e.List(axes)}),
                     e.Like(1 / p, x)}));
}

// The indices count over the whole output, whose shape is output_shape if that is given.
void MaxUnpool(Expansion& e) {
  const ValueId x = e.input(0);
  const auto kernel = e.reader().Require<Shape>("kernel_shape");
  const Shape strides = e.reader().Find<Shape>("strides").value_or(Shape(kernel.size(), 1));
  const Shape pads = e.reader().Find<Shape>("pads").value_or(Shape(2 * kernel.size(), 0));
  const ValueId padding =
      e("ReduceSum", {e.Reshape(e.List(pads), {2, -1}), e.List({0})}, {{"keepdims", int64_t{0}}});
  const ValueId steps =
      e("Mul", {e("Sub", {e.Slice(e("Shape", {x}), 0, 2), e.Int(1)}), e.List(strides)});
  const ValueId shape = e.has_input(2)
                            ? e.input(2)
                            : e.Concat({e.Size(x, 0), e.Size(x, 1),
                                        e("Sub", {e("Add", {steps, e.List(kernel)}), padding})});
  const auto flat = [&](ValueId value) { return e.Reshape(value, {-1}); };
  const ValueId zeros = e("Expand", {e.Like(0, x), shape});
  const ValueId scattered = e("ScatterElements", {flat(zeros), flat(e.input(1)), flat(x)});
  e.Output(Reshaped(e, scattered, {shape}));
}

void Upsample(Expansion& e) {
  const auto scales = e.reader().Find<std::vector<float>>("scales");
  const ValueId given =
      scales ? e.Constant(Tensor::Of<float>({std::ssize(*scales)}, *scales)) : e.input(1);
  e.Output(e.Add({.op = "Resize",
                  .opset = 10,
                  .inputs = {e.input(0), given},
                  .attributes = e.AttributesBut({"scales"})},
                 1)[0]);
}

// theta is [N, axes, axes + 1], and its columns go from the last axis of the image to the first.
void AffineGrid(Expansion& e) {
  const ValueId theta = e.input(0);
  const Dim sizes = NumElements(e.info(e.input(1)).shape);
  if (sizes != 4 && sizes != 5) {
    e.Fail(Invalid("its size must have 4 or 5 elements, as is known at load"));
    return;
  }
  const int axes = static_cast<int>(sizes.number()) - 2;
  Shape of_image(axes);
  std::iota(of_image.begin(), of_image.end(), 1);
  const auto column = [&](int i) {
    return e.Unsqueeze(e("Gather", {theta, e.Int(i)}, {{"axis", int64_t{2}}}), of_image);
  };
  const ValueId one = e.Like(1, theta);
  const DType dtype = e.info(theta).dtype;
  ValueId grid = column(axes);
  for (int i = 0; i < axes; ++i) {
    const ValueId count = e("Gather", {e.input(1), e.Int(axes + 1 - i)});
    const ValueId size = e.Cast(count, dtype), steps = e.Cast(e.Iota(count, i + 1), dtype);
    const ValueId span =
        e.reader().Flag("align_corners") ? e("Max", {e("Sub", {size, one}), one}) : size;
    const ValueId positions =
        e("Div", {e("Sub", {e("Add", {e("Add", {steps, steps}), one}), size}), span});
    grid = e("Add", {grid, e("Mul", {positions, column(i)})});
  }
  e.Output(grid);
}

// Each tap samples the image where its offsets say. Those samples are the channels of a 1x1 Conv.
void DeformConv(Expansion& e) {
  enum Input { kX, kWeights, kOffsets, kBias, kMask };
  NodeReader& node = e.reader();
  const ValueId x = e.input(kX), offsets = e.input(kOffsets);
  const std::optional<Shape> weights = e.info(e.input(kWeights)).StaticShape();
  const Shape strides = node.Find<Shape>("strides").value_or(Shape{1, 1}),
              dilations = node.Find<Shape>("dilations").value_or(Shape{1, 1});
  const Shape pads = node.Find<Shape>("pads").value_or(Shape(4, 0));
  if (!weights || weights->size() != 4 || strides.size() != 2 || dilations.size() != 2 ||
      pads.size() != 4) {
    e.Fail(Unsupported("it is supported for two axes, and weights whose sizes are known at load"));
    return;
  }
  const Shape kernel = {(*weights)[2], (*weights)[3]};
  if (node.Find<Shape>("kernel_shape").value_or(kernel) != kernel) {
    e.Fail(Invalid("kernel_shape does not fit its weights"));
    return;
  }
  const ValueId n = e.Size(x, 0), h = e.Size(offsets, 2), w = e.Size(offsets, 3),
                rest = e.List({-1});
  const ValueId groups = e.List({node.Int("offset_group", 1)}), planes = e("Mul", {n, groups}),
                taps = e.List(kernel);

  // [planes, kernel height, kernel width, height, width], from -1 to 1.
  const auto positions = [&](int axis) {
    const ValueId windows = e("Mul", {e.Iota(axis == 0 ? h : w, 1 - axis), e.Int(strides[axis])});
    const ValueId within =
        e("Mul", {e.Iota(e.Int(kernel[axis]), 3 - axis), e.Int(dilations[axis])});
    const ValueId usual =
        e.Cast(e("Sub", {e("Add", {windows, within}), e.Int(pads[axis])}), e.info(x).dtype);
    const ValueId moves =
        e("Gather", {Reshaped(e, offsets, {planes, taps, e.List({2}), h, w}), e.Int(axis)},
          {{"axis", int64_t{3}}});
    const ValueId half = e("Mul", {e.Cast(e.Size(x, 2 + axis), e.info(x).dtype), e.Like(0.5, x)});
    const ValueId centred = e("Add", {e("Add", {usual, moves}), e("Sub", {e.Like(0.5, x), half})});
    return e.Unsqueeze(e("Div", {centred, half}), {5});
  };
  const ValueId grid =
      Reshaped(e, e.Concat({positions(1), positions(0)}, 5), {planes, rest, w, e.List({2})});
  ValueId samples =
      e("GridSample", {Reshaped(e, x, {planes, rest, e.Size(x, 2), e.Size(x, 3)}), grid});
  if (e.has_input(kMask))
    samples = e("Mul", {samples, Reshaped(e, e.input(kMask), {planes, e.List({1}), rest, w})});
  e.Output(e("Conv",
             {Reshaped(e, samples, {n, rest, h, w}), e.Reshape(e.input(kWeights), {0, -1, 1, 1}),
              e.input(kBias)},
             {{"group", node.Int("group", 1)}}));
}

constexpr Lowering kImageTable[] = {
    {"AffineGrid", AffineGrid, 2},     {"CenterCropPad", CenterCropPad, 2},
    {"DeformConv", DeformConv, 3, 5},  {"DepthToSpace", DepthToSpace, 1},
    {"GlobalLpPool", GlobalLpPool, 1}, {"LRN", LRN, 1},
    {"MaxUnpool", MaxUnpool, 2, 3},    {"SpaceToDepth", SpaceToDepth, 1},
    {"Upsample", Upsample, 1, 2},
};

}  // namespace

constexpr Lowerings kImageLowerings = kImageTable;

}  // namespace ragtime

// The rules for convolutions and pools. A ragtime.Window takes over the padding along time, and
// hands the node exactly the steps of its next outputs. So each output is computed once, from the
// same values in the same order, however the sequence is cut.

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "engine/framework/fused.h"
#include "engine/operators/conv/geometry.h"
#include "engine/streaming/rules.h"
#include "engine/tensor/padding.h"

namespace ragtime::streaming {
namespace {

using kernels::WindowAxis;
using ops::Geometry;

bool IsPool(const Node& node) { return node.op.ends_with("Pool"); }

bool PadsToSame(const Node& node) {
  return node.Get<std::string>("auto_pad", "").starts_with("SAME");
}

int64_t ExtentOf(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// Returns the node's spatial axis along time. It is nullopt if the windows do not span steps.
absl::StatusOr<std::optional<int>> SpatialAxisOfTime(const StreamGraph& graph, const Node& node) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (i == ops::kX || i == ops::kResidual) continue;
    const ValueId id = node.inputs[i];
    if (graph.timing(id).kind != Timing::kFixed || !graph.info(id).StaticShape())
      return Invalid("its weights depend on the sequence");
  }
  const Timing timing = graph.timing(node.inputs[ops::kX]);
  const int rank = graph.info(node.inputs[ops::kX]).rank();
  if (timing.kind != Timing::kSteps || timing.axis == 0) return std::nullopt;
  if (timing.axis == rank - 1) return Invalid("it takes the steps for its channels");
  if (node.outputs.size() > 1) return Invalid("its indices count from the sequence's start");
  const ValueId residual = node.input(ops::kResidual);
  const Timing::Kind kind = graph.timing(residual).kind;
  const bool residual_fits =
      kind == Timing::kSteps || (kind == Timing::kFixed && graph.info(residual).StaticShape());
  const ValueInfo y = graph.info(node.outputs[0]);
  if (!residual_fits || y.rank() != rank || OnlyDynamicAxis(y) != timing.axis)
    return Invalid("what is added to its output does not have the same steps");
  return timing.axis - 1;
}

// Returns the node's windows along each spatial axis, for a sequence of this length.
std::vector<WindowAxis> WindowsOf(const StreamGraph& graph, const Node& node, Geometry::Kind kind,
                                  int64_t length) {
  NodeReader reader(graph.graph(), node, graph.target().isa);
  const Geometry geometry(reader, kind);
  Shape kernel = geometry.kernel();
  if (kind != Geometry::kPool) {
    kernel = *graph.info(node.inputs[ops::kWeights]).StaticShape();
    kernel.erase(kernel.begin(), kernel.begin() + 2);
  }
  const kernels::Windows windows =
      geometry.Resolve(ShapeWithLength(graph.info(node.inputs[ops::kX]), length), kernel);
  const WindowAxis all[] = {windows.z, windows.y, windows.x};
  return {std::end(all) - kernel.size(), std::end(all)};
}

void SetPads(const std::vector<WindowAxis>& axes, int time, Node& node) {
  Shape pads;
  for (const WindowAxis& axis : axes) pads.push_back(axis.pad_begin);
  for (const WindowAxis& axis : axes) pads.push_back(axis.pad_end);
  if (PadsToSame(node)) node.attributes.erase("ceil_mode");
  node.attributes.erase("auto_pad");
  node.attributes["pads"] = pads;
  node.attributes[ops::kStreamedAxis] = int64_t{time};
}

// Returns how far past the sequence's end a window may reach.
int64_t ReachPastEnd(const Node& node, const WindowAxis& axis) {
  if (PadsToSame(node)) return ExtentOf(axis) - 1 - axis.pad_begin;
  if (node.Get<int64_t>("ceil_mode", 0) == 0) return axis.pad_end;
  return std::min(axis.pad_end + axis.stride, ExtentOf(axis)) - 1;
}

// Returns the scalar that has the effect of the node's padding, or kNoValue for zero.
absl::StatusOr<ValueId> PaddingOf(StreamGraph& graph, const Node& node) {
  if (node.op == ops::kIntegerConv) return node.input(ops::IntegerInput::kXZeroPoint);
  if (node.op != "ragtime.MaxPool") return kNoValue;
  const DType dtype = graph.info(node.inputs[0]).dtype;
  const double lowest = dtype == DType::kUint8  ? 0
                        : dtype == DType::kInt8 ? INT8_MIN
                                                : -std::numeric_limits<double>::infinity();
  RAGTIME_ASSIGN_OR_RETURN(Tensor scalar, PaddingScalar(dtype, lowest));
  return graph.Constant(std::move(scalar));
}

// Returns the streams of the node's input and, if it has steps, of its residual.
std::vector<WindowStream> StreamsOf(const StreamGraph& graph, Node& node, const WindowStream& x,
                                    const ops::StepWindows& of_residual) {
  std::vector<WindowStream> streams = {x};
  if (graph.timing(node.input(ops::kResidual)).kind == Timing::kSteps) {
    streams.push_back({&node.inputs[ops::kResidual], of_residual});
  }
  return streams;
}

}  // namespace

absl::Status ConvolutionOrPool(StreamGraph& graph, Node node) {
  RAGTIME_ASSIGN_OR_RETURN(const std::optional<int> time, SpatialAxisOfTime(graph, node));
  if (!time) return KeepInStep(graph, std::move(node));

  // With auto_pad, a length of 1 gets the most padding, and one of a whole stride the least.
  const Geometry::Kind kind = IsPool(node) ? Geometry::kPool : Geometry::kConv;
  std::vector<WindowAxis> axes = WindowsOf(graph, node, kind, 1);
  const WindowAxis along = axes[*time];
  if (WindowsOf(graph, node, kind, along.stride)[*time].pad_begin != along.pad_begin)
    return Invalid("its auto_pad makes the padding at the start depend on the sequence's length");
  ops::StepWindows windows = {.axis = 1 + *time,
                              .extent = ExtentOf(along),
                              .stride = along.stride,
                              .pad_begin = along.pad_begin,
                              .pad_end = ReachPastEnd(node, along)};
  const bool is_padded = windows.pad_begin > 0 || windows.pad_end > 0;
  if (is_padded && node.op == ops::kBinaryConv)
    return Invalid("the padding of a binary convolution cannot be streamed");
  const bool counts_pads = node.Get<int64_t>("count_include_pad", 0) != 0;
  const int64_t own_pad_end = PadsToSame(node) ? windows.pad_end : along.pad_end;
  const bool divisor_varies =
      node.op == "ragtime.AveragePool" && (counts_pads ? windows.pad_end > own_pad_end : is_padded);

  RAGTIME_ASSIGN_OR_RETURN(const ValueId fill, PaddingOf(graph, node));
  RAGTIME_ASSIGN_OR_RETURN(
      const StreamGraph::Windowed windowed,
      graph.AddWindow(StreamsOf(graph, node, {&node.inputs[ops::kX], windows, fill}, {})));
  axes[*time].pad_begin = axes[*time].pad_end = 0;
  SetPads(axes, *time, node);
  const ValueId output = node.outputs[0];
  graph.SetSteps(output, 1 + *time, windowed.clock);
  if (!divisor_varies) {
    graph.Keep(std::move(node));
    return absl::OkStatus();
  }

  const ValueId pooled = node.outputs[0] = graph.ValueLike(output);
  graph.Keep(std::move(node));
  graph.Add(ops::kRescaleEdges, {pooled, graph.IsLast(), windowed.seen},
            {{"windows", windows.ToList()},
             {"kernel", along.kernel},
             {"dilation", along.dilation},
             {"counted_pads", counts_pads ? Shape{along.pad_begin, own_pad_end} : Shape{0, 0}}},
            output);
  return absl::OkStatus();
}

// Each input step completes one stride of outputs, to which the steps before it have added too. The
// node gets those steps again, and pads that leave it only the complete outputs. Zeros after the
// end flush the rest, and a second Window then drops what the original pads would have.
absl::Status ConvTranspose(StreamGraph& graph, Node node) {
  RAGTIME_ASSIGN_OR_RETURN(const std::optional<int> time, SpatialAxisOfTime(graph, node));
  if (!time) return KeepInStep(graph, std::move(node));
  if (PadsToSame(node) || node.attributes.contains("output_shape"))
    return Invalid("it can be streamed only with explicit pads");

  std::vector<WindowAxis> axes = WindowsOf(graph, node, Geometry::kConvTranspose, 1);
  const WindowAxis along = axes[*time];
  Shape output_padding = node.Get("output_padding", Shape());
  output_padding.resize(axes.size());
  const int64_t extent = ExtentOf(along);
  const int64_t earlier_steps = (extent - 1) / along.stride;
  // The whole output reaches this far past the stride of the last input step.
  const int64_t overhang = extent + output_padding[*time] - along.pad_end - along.stride;
  const int64_t later_steps = std::max<int64_t>(overhang + along.stride - 1, 0) / along.stride;
  const int64_t surplus = later_steps * along.stride - overhang;

  const ops::StepWindows of_input = {
      .extent = earlier_steps + 1, .pad_begin = earlier_steps, .pad_end = later_steps};
  const ops::StepWindows of_residual = {.extent = along.stride,
                                        .stride = along.stride,
                                        .pad_begin = along.pad_begin,
                                        .pad_end = surplus};
  RAGTIME_ASSIGN_OR_RETURN(
      const StreamGraph::Windowed windowed,
      graph.AddWindow(StreamsOf(graph, node, {&node.inputs[ops::kX], of_input}, of_residual)));
  axes[*time].pad_begin = earlier_steps * along.stride;
  axes[*time].pad_end = std::max<int64_t>(extent - along.stride, 0);
  output_padding[*time] = std::max<int64_t>(along.stride - extent, 0);
  SetPads(axes, *time, node);
  node.attributes["output_padding"] = output_padding;

  const ValueId output = node.outputs[0];
  ValueId steps = node.outputs[0] = graph.ValueLike(output);
  graph.Keep(std::move(node));
  graph.SetSteps(steps, 1 + *time, graph.NewClock(windowed.clock.owed * along.stride));
  RAGTIME_ASSIGN_OR_RETURN(
      const StreamGraph::Windowed trimmed,
      graph.AddWindow({{&steps, {.pad_begin = -along.pad_begin, .pad_end = -surplus}}}));
  graph.Add("Identity", {steps}, {}, output);
  graph.SetSteps(output, 1 + *time, trimmed.clock);
  return absl::OkStatus();
}

}  // namespace ragtime::streaming

// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.

#include "kernels/quantized/quantize.h"

#include <algorithm>
#include <cmath>

#include "engine/framework/axes.h"
#include "engine/framework/define.h"
#include "engine/tensor/small_types.h"

namespace ragtime::ops {
namespace {

constexpr TypeSet kQuantizedTypes =
    kInt8Types | TypeSet{DType::kInt16, DType::kUint16, DType::kInt32};

void QuantizeInParallel(kernels::Isa isa, OpContext& context, float scale, int zero) {
  context.parallel().For(context.output().size(), 1, [&](int64_t begin, int64_t end) {
    kernels::Quantize(isa, context.input(0).data<float>() + begin, end - begin, scale,
                      {context.output().dtype() == DType::kInt8, zero},
                      context.output().mutable_data<uint8_t>() + begin);
  });
}

// The base of QuantizeLinear and DequantizeLinear. They have a scale and a zero point for the whole
// tensor, for each index of an axis, or for each block along an axis.
class LinearQuantization : public Operator {
 public:
  explicit LinearQuantization(NodeReader& node)
      : isa_(node.isa()), axis_(node.Int("axis", 1)), block_(node.Int("block_size", 0)) {
    if (block_ < 0) node.Fail(Invalid("block_size must not be negative"));
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    Dims needed = out[0].shape = in[0].shape;
    const Dim scales = NumElements(in[1].shape);
    if (in[2].present() && DefinitelyUnequal(NumElements(in[2].shape), scales)) {
      return Invalid("its scale has shape {}, and its zero point {}", ToString(in[1].shape),
                     ToString(in[2].shape));
    }
    if (!DefinitelyUnequal(scales, 1)) return absl::OkStatus();
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    if (block_ > 0) needed[axis] = (needed[axis] + (block_ - 1)) / block_;
    if (MayEqual(in[1].shape, block_ > 0 ? needed : Dims{needed[axis]})) return absl::OkStatus();
    return Invalid("a scale of shape {} does not fit axis {} of {}", ToString(in[1].shape), axis,
                   ToString(in[0].shape));
  }

  std::optional<int> RowRank(ValueInfos in) const override {
    return IsFixed(in) ? std::optional(0) : std::nullopt;
  }

 protected:
  static bool IsFixed(ValueInfos in) {
    return in[1].is_constant() && in[1].tensor->size() == 1 &&
           (!in[2].present() || in[2].is_constant());
  }
  static float Scale(const OpContext& context, int64_t i = 0) {
    return context.input(1).data<float>()[i];
  }
  template <typename T = int>
  static T Zero(const OpContext& context, int64_t i = 0) {
    return context.has_input(2) ? static_cast<T>(context.input(2).DoubleAt(i)) : 0;
  }

  // output = function(input, scale, zero)
  template <typename From, typename ZeroPoint = int, typename Function>
  void Map(OpContext& context, const Function& function) const {
    const Tensor& x = context.input(0);
    const bool whole = context.input(1).size() == 1;
    const int axis = AxisIn(x, axis_);
    const int64_t length = whole ? 1 : x.shape()[axis];
    const int64_t inner = whole ? x.size() : CountElements(x.shape(), axis + 1);
    const bool in_blocks = !whole && block_ > 0;
    auto* to = context.output().mutable_data<std::invoke_result_t<Function, From, float, int>>();
    for (int64_t line = 0, lines = x.size() / inner; line < lines; ++line) {
      const int64_t first =
          in_blocks
              ? (line / length * context.input(1).shape()[axis] + line % length / block_) * inner
              : line % length;
      const auto zero = Zero<ZeroPoint>(context, first);
      for (int64_t i = 0; i < inner; ++i) {
        const From value = x.data<From>()[line * inner + i];
        *to++ = in_blocks ? function(value, Scale(context, first + i),
                                     Zero<ZeroPoint>(context, first + i))
                          : function(value, Scale(context, first), zero);
      }
    }
  }

  const kernels::Isa isa_;

 private:
  const int64_t axis_;
  const int64_t block_;
};

}  // namespace

class QuantizeLinear : public LinearQuantization {
 public:
  explicit QuantizeLinear(NodeReader& node) : LinearQuantization(node) {
    rounding_.saturates = node.Flag("saturate", true);
    node.Ignore("precision");
    const auto usual =
        static_cast<int64_t>(node.has_input(2) ? node.input(2).info.dtype : DType::kUint8);
    const int64_t wanted = node.Int("output_dtype", 0);
    to_ = DTypeNumbered(wanted != 0 ? wanted : usual, kQuantizedTypes | kSmallTypes)
              .value_or(DType::kUndefined);
    if (to_ == DType::kUndefined || (node.has_input(2) && to_ != node.input(2).info.dtype)) {
      node.Fail(Unsupported("it can make {}, as its zero point is, but not ONNX's element type {}",
                            (kQuantizedTypes | kSmallTypes).ToString(),
                            wanted != 0 ? wanted : usual));
    }
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }
  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {IsFixed(in) && kInt8Types.Has(to_) ? "quantize" : ""};
  }

  absl::Status Compute(OpContext& context) const override {
    if (kInt8Types.Has(to_) && context.input(1).size() == 1) {
      QuantizeInParallel(isa_, context, Scale(context), Zero(context));
      return absl::OkStatus();
    }
    if (kSmallFloats.Has(to_)) {
      Map<float, float>(context, [&](float x, float scale, float zero) {
        return SmallByte(to_, zero != 0 ? x / scale + zero : x / scale, rounding_);
      });
      return absl::OkStatus();
    }
    if (kSmallIntegers.Has(to_)) {
      const int count = 1 << BitsOf(to_), low = kSmallSigned.Has(to_) ? -count / 2 : 0;
      Map<float>(context, [&](float x, float scale, int zero) {
        const double steps = double{std::nearbyint(x / scale)} + zero;
        return static_cast<int8_t>(steps > low ? std::min<double>(steps, low + count - 1) : low);
      });
      return absl::OkStatus();
    }
    Dispatch<kQuantizedTypes>(to_, [&]<typename To>(To) {
      Map<float>(context, [](float x, float scale, int zero) {
        const float steps = std::nearbyint(x / scale);
        return std::isnan(steps) ? std::numeric_limits<To>::min()
                                 : Convert<To>(double{steps} + zero);
      });
    });
    return absl::OkStatus();
  }

 private:
  DType to_;
  SmallRounding rounding_;
};

class DequantizeLinear : public LinearQuantization {
 public:
  explicit DequantizeLinear(NodeReader& node) : LinearQuantization(node) {
    node.RequireSameType(0, 2);
    const int64_t wanted = node.Int("output_dtype", 0);
    if (wanted != 0 && wanted != static_cast<int64_t>(DType::kFloat32))
      node.Fail(Unsupported("output_dtype {} is not supported", wanted));
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }
  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {IsFixed(in) && kInt8Types.Has(in[0].dtype) ? "dequantize" : ""};
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    if (kInt8Types.Has(x.dtype()) && context.input(1).size() == 1) {
      context.parallel().For(x.size(), 1, [&](int64_t begin, int64_t end) {
        kernels::Dequantize(isa_, x.data<uint8_t>() + begin, end - begin, Scale(context),
                            {x.dtype() == DType::kInt8, Zero(context)},
                            context.output().mutable_data<float>() + begin);
      });
      return absl::OkStatus();
    }
    if (kSmallTypes.Has(x.dtype())) {
      Map<uint8_t, float>(context, [&](uint8_t byte, float scale, float zero) {
        return (static_cast<float>(SmallValue(x.dtype(), byte)) - zero) * scale;
      });
      return absl::OkStatus();
    }
    Dispatch<kQuantizedTypes>(x.dtype(), [&]<typename From>(From) {
      Map<From>(context, [](int64_t quantized, float scale, int zero) {
        return static_cast<float>(quantized - zero) * scale;
      });
    });
    return absl::OkStatus();
  }
};

// Each item gets the scale that it would get alone.
class DynamicQuantizeLinear : public Operator {
 public:
  explicit DynamicQuantizeLinear(NodeReader& node) : isa_(node.isa()) {}

  DType OutputType(ValueInfos /*in*/, int output) const override {
    return output == 1 ? DType::kFloat32 : DType::kUint8;
  }
  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"quantize"}; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const auto [low, high] =
        kernels::RangeAroundZero(isa_, context.input(0).data<float>(), context.input(0).size());
    const float scale = high == low ? 1 : (high - low) / 255;
    const auto zero = Convert<uint8_t>(std::nearbyint(-low / scale));
    if (context.output_count() > 1) *context.output(1).mutable_data<float>() = scale;
    if (context.output_count() > 2) *context.output(2).mutable_data<uint8_t>() = zero;
    QuantizeInParallel(isa_, context, scale, zero);
    return absl::OkStatus();
  }

 private:
  const kernels::Isa isa_;
};

std::unique_ptr<Operator> MakeQuantizeLinear(NodeReader& node) {
  return Make<QuantizeLinear>(node);
}
std::unique_ptr<Operator> MakeDequantizeLinear(NodeReader& node) {
  return Make<DequantizeLinear>(node);
}
std::unique_ptr<Operator> MakeDynamicQuantizeLinear(NodeReader& node) {
  return Make<DynamicQuantizeLinear>(node);
}

}  // namespace ragtime::ops

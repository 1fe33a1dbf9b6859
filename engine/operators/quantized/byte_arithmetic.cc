// The elementwise int8 operators, which FuseQuantize makes from the nodes between a
// DequantizeLinear and a QuantizeLinear.

#include <algorithm>

#include "engine/framework/define.h"
#include "engine/operators/elementwise/elementwise.h"
#include "kernels/f32/elementwise.h"
#include "kernels/quantized/quantize.h"

namespace ragtime::ops {

// Applies any function of one int8 value, from a table of its 256 results.
class LookupTable : public Elementwise {
 public:
  explicit LookupTable(NodeReader& node) : table_(node.Require<Tensor>("table")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return table_.dtype(); }

  absl::Status Compute(OpContext& context) const override {
    Map<uint8_t>(context, [table = table_.data<uint8_t>()](uint8_t byte) { return table[byte]; });
    return absl::OkStatus();
  }

 private:
  const Tensor table_;
};

// Dequantises two inputs, applies a BinaryFunction and quantises the result, in chunks that stay in
// the cache. The attributes list the scales and the zero points of the two inputs and then of the
// output.
class ByteArithmetic : public Elementwise {
 public:
  explicit ByteArithmetic(NodeReader& node)
      : isa_(node.isa()),
        function_(static_cast<kernels::BinaryFunction>(node.Require<int64_t>("function"))),
        to_(static_cast<DType>(node.Require<int64_t>("to"))),
        scales_(node.Require<std::vector<float>>("scales")),
        zeros_(node.Require<Shape>("zeros")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }
  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override {
    return {"dequantize + binary + quantize"};
  }

  absl::Status Compute(OpContext& context) const override {
    const auto zero_point = [&](DType dtype, int i) {
      return kernels::ZeroPoint{dtype == DType::kInt8, static_cast<int>(zeros_[i])};
    };
    ForEachRun(context, {&context.input(0), &context.input(1)}, [&](const Walk::Run& run) {
      constexpr int64_t kChunk = 1024;
      float values[3][kChunk];
      for (int64_t first = 0; first < run.count; first += kChunk) {
        const int64_t count = std::min(kChunk, run.count - first);
        for (const int i : {0, 1}) {
          kernels::Dequantize(
              isa_, context.input(i).data<uint8_t>() + run.offsets[i] + first * run.steps[i],
              run.steps[i] == 0 ? 1 : count, scales_[i], zero_point(context.input(i).dtype(), i),
              values[i]);
        }
        kernels::Binary(isa_, function_, values[0], run.steps[0], values[1], run.steps[1],
                        values[2], count);
        kernels::Quantize(isa_, values[2], count, scales_[2], zero_point(to_, 2),
                          context.output().mutable_data<uint8_t>() + run.position + first);
      }
    });
    return absl::OkStatus();
  }

 private:
  const kernels::Isa isa_;
  const kernels::BinaryFunction function_;
  const DType to_;
  const std::vector<float> scales_;
  const Shape zeros_;
};

std::unique_ptr<Operator> MakeLookupTable(NodeReader& node) { return Make<LookupTable>(node); }
std::unique_ptr<Operator> MakeByteArithmetic(NodeReader& node) {
  return Make<ByteArithmetic>(node);
}

}  // namespace ragtime::ops

// RandomNormalLike and RandomUniformLike, from which the other random operators are made.

#include "engine/operators/random/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "engine/framework/define.h"

namespace ragtime::ops {

// With a seed, every item gets the same numbers.
class RandomLike : public Random {
 public:
  explicit RandomLike(NodeReader& node)
      : normal_(node.op() == "RandomNormalLike"),
        offset_(node.Float(normal_ ? "mean" : "low", 0)),
        spread_(normal_ ? node.Float("scale", 1) : node.Float("high", 1) - offset_),
        seed_(node.Find<float>("seed")),
        to_(DTypeNumbered(node.Int("dtype", static_cast<int64_t>(node.input(0).info.dtype)))
                .value_or(DType::kUndefined)) {
    if (!kFloats.Has(to_)) node.Fail(Unsupported("it can make only {}", kFloats.ToString()));
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Draw(OpContext& context, int64_t iterations) const override {
    const uint32_t seed = seed_ ? std::bit_cast<uint32_t>(*seed_) : std::random_device()();
    std::mt19937_64 bits(static_cast<uint64_t>(iterations) << 32 | seed);
    Dispatch<kFloats>(to_, [&]<typename T>(T) {
      std::normal_distribution<T> normal;
      std::uniform_real_distribution<T> uniform;
      std::generate_n(context.output().mutable_data<T>(), context.output().size(),
                      [&] { return offset_ + spread_ * (normal_ ? normal(bits) : uniform(bits)); });
    });
    return absl::OkStatus();
  }

 private:
  const bool normal_;
  const float offset_;
  const float spread_;
  const std::optional<float> seed_;
  const DType to_;
};

std::unique_ptr<Operator> MakeRandomLike(NodeReader& node) { return Make<RandomLike>(node); }

}  // namespace ragtime::ops

// BatchNormalization, InstanceNormalization and GroupNormalization.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/operators/conv/channels_first.h"

namespace ragtime::ops {
namespace {

// (x - mean) / sqrt(variance + epsilon) * scale + bias, with statistics for each image and channel.
class Normalization : public Operator {
 public:
  explicit Normalization(NodeReader& node) : epsilon_(node.Float("epsilon", 1e-5F)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    const Dim count = Parameters(in[0].shape.back());
    for (size_t i = 1; i < in.size(); ++i) {
      if (MayEqual(in[i].shape, {count})) continue;
      return Invalid("input {} has shape {}, but {} channels take [{}]", i, ToString(in[i].shape),
                     in[0].shape.back().ToString(), count.ToString());
    }
    return absl::OkStatus();
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(Parameters(in[0].shape.back()), in[1].shape[0]);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t channels = x.shape().back();
    const int64_t size = x.size() / x.shape()[0];
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kFloat64, {3, channels}));
    auto* means = scratch.mutable_data<double>();
    double* factors = means + channels;
    double* biases = factors + channels;
    Pacer pacer(context.parallel());
    for (int64_t image = 0; image < x.shape()[0] && pacer.Continue(size); ++image) {
      Measure(context, x.Row(image), means, factors);
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t own = c * context.input(1).size() / channels;
        factors[c] = context.input(1).DoubleAt(own) / std::sqrt(factors[c] + epsilon_);
        biases[c] = context.input(2).DoubleAt(own);
      }
      Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
        context.parallel().For(size / channels, channels, [&](int64_t begin, int64_t end) {
          for (int64_t pixel = begin; pixel < end; ++pixel) {
            const T* from = x.data<T>() + image * size + pixel * channels;
            T* to = context.output().mutable_data<T>() + image * size + pixel * channels;
#pragma omp simd
            for (int64_t c = 0; c < channels; ++c)
              to[c] = static_cast<T>((from[c] - means[c]) * factors[c] + biases[c]);
          }
        });
      });
    }
    return absl::OkStatus();
  }

 protected:
  // Returns how many scales there are for this many channels.
  virtual Dim Parameters(const Dim& channels) const { return channels; }
  virtual void Measure(const OpContext& context, const Tensor& image, double* means,
                       double* variances) const = 0;

  // Computes the statistics over all the pixels, and over each `group` of neighbouring channels.
  static void MeasureGroups(const Tensor& image, int64_t group, double* means, double* variances) {
    const int64_t channels = image.shape().back();
    const auto average = [&](double* results, const auto& term) {
      std::fill_n(results, channels, 0);
      Dispatch<kFloats>(image.dtype(), [&]<typename T>(T) {
        for (const T *x = image.data<T>(), *end = x + image.size(); x < end; x += channels) {
#pragma omp simd
          for (int64_t c = 0; c < channels; ++c) results[c] += term(x[c], c);
        }
      });
      const int64_t count = image.size() / channels * group;
      for (double* first = results; first < results + channels; first += group) {
        std::fill_n(first, group,
                    std::accumulate(first, first + group, 0.0) / static_cast<double>(count));
      }
    };
    average(means, [](double x, int64_t /*channel*/) { return x; });
    average(variances, [=](double x, int64_t c) { return (x - means[c]) * (x - means[c]); });
  }

 private:
  const float epsilon_;
};

}  // namespace

class BatchNormalization : public Normalization {
 public:
  explicit BatchNormalization(NodeReader& node) : Normalization(node) {
    for (const char* name : {"momentum", "is_test", "consumed_inputs"}) node.Ignore(name);
    const bool trains = node.opset() < 7 ? !node.Flag("is_test") : node.Flag("training_mode");
    if (trains || !node.Flag("spatial", true)) {
      node.Fail(
          Unsupported("it is supported only for inference, with statistics for each channel"));
    }
  }

 private:
  void Measure(const OpContext& context, const Tensor& image, double* means,
               double* variances) const override {
    for (int64_t c = 0; c < image.shape().back(); ++c) {
      means[c] = context.input(3).DoubleAt(c);
      variances[c] = context.input(4).DoubleAt(c);
    }
  }
};

class InstanceNormalization : public Normalization {
  using Normalization::Normalization;

  void Measure(const OpContext& /*context*/, const Tensor& image, double* means,
               double* variances) const override {
    MeasureGroups(image, 1, means, variances);
  }
};

class GroupNormalization : public Normalization {
 public:
  explicit GroupNormalization(NodeReader& node)
      : Normalization(node),
        groups_(node.Require<int64_t>("num_groups")),
        scales_groups_(node.opset() < 21) {
    if (groups_ < 1) node.Fail(Invalid("num_groups must be positive"));
    node.Ignore("stash_type");  // The statistics are doubles.
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dim& channels = in[0].shape.back();
    if (DefinitelyUnequal(channels / groups_ * groups_, channels)) {
      return Invalid("{} channels do not make {} groups", channels.number(), groups_);
    }
    return Normalization::Infer(in, out);
  }

 private:
  Dim Parameters(const Dim& channels) const override { return scales_groups_ ? groups_ : channels; }

  void Measure(const OpContext& /*context*/, const Tensor& image, double* means,
               double* variances) const override {
    MeasureGroups(image, image.shape().back() / groups_, means, variances);
  }

  const int64_t groups_;
  const bool scales_groups_;  // Old opsets have a scale and a bias for each group.
};

std::unique_ptr<Operator> MakeBatchNormalization(NodeReader& node) {
  return Make<BatchNormalization>(node);
}
std::unique_ptr<Operator> MakeInstanceNormalization(NodeReader& node) {
  return Make<InstanceNormalization>(node);
}
std::unique_ptr<Operator> MakeGroupNormalization(NodeReader& node) {
  return Make<GroupNormalization>(node);
}
std::unique_ptr<Operator> MakeNchwBatchNormalization(NodeReader& node) {
  return Make<ChannelsFirst<BatchNormalization>>(node);
}
std::unique_ptr<Operator> MakeNchwInstanceNormalization(NodeReader& node) {
  return Make<ChannelsFirst<InstanceNormalization>>(node);
}
std::unique_ptr<Operator> MakeNchwGroupNormalization(NodeReader& node) {
  return Make<ChannelsFirst<GroupNormalization>>(node);
}

}  // namespace ragtime::ops

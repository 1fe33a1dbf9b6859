#include <algorithm>
#include <cmath>

#include "engine/framework/define.h"
#include "engine/tensor/strides.h"

namespace ragtime::ops {

// Each value head has a matrix as its state. Each time step decays the state, writes its value into
// it, and reads it for the query heads of its group.
class LinearAttention : public Operator {
 public:
  explicit LinearAttention(NodeReader& node)
      : query_heads_(node.Require<int64_t>("q_num_heads")),
        heads_(node.Require<int64_t>("kv_num_heads")),
        key_heads_(heads_),
        output_heads_(query_heads_),
        scale_(node.Float("scale", 0)) {
    node.Ignore("chunk_size");
    enum Rule { kGatedDelta, kGated, kDelta, kLinear };
    const auto rule = node.Choice<Rule>("update_rule", {"gated_delta", "gated", "delta", "linear"});
    if (node.has_input(kDecay) != (rule <= kGated) ||
        node.has_input(kRate) != (rule == kGatedDelta || rule == kDelta)) {
      node.Fail(Invalid("decay and beta must be given as its update_rule needs them"));
    }
    if (heads_ < 1 || query_heads_ < 1 || query_heads_ % heads_ != 0)
      node.Fail(Invalid("q_num_heads must be a positive multiple of kv_num_heads"));
    if (const int64_t value_heads = node.Int("v_num_heads", 0); value_heads != 0) {
      if (value_heads < 0 || key_heads_ < 1 || query_heads_ != key_heads_ ||
          value_heads % key_heads_ != 0)
        node.Fail(Invalid(
            "v_num_heads must be a multiple of kv_num_heads, and that must equal q_num_heads"));
      output_heads_ = heads_ = value_heads;
    }
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    absl::Status refusal = Invalid("the shapes of its inputs do not fit each other, or its heads");
    if (in[kQ].rank() != 3 || in[kV].rank() != 3) return refusal;
    const Dim batch = in[kQ].shape[0], steps = in[kQ].shape[1],
              keys = in[kQ].shape[2] / query_heads_, values = in[kV].shape[2] / heads_;
    const Dims state = {batch, heads_, keys, values};
    const auto has = [&](Input i, const Dim& width) {
      return !in[i].present() || MayEqual(in[i].shape, {batch, steps, width});
    };
    if (!has(kQ, keys * query_heads_) || !has(kK, keys * key_heads_) || !has(kV, values * heads_) ||
        !(has(kDecay, heads_) || has(kDecay, keys * heads_)) ||
        !(has(kRate, heads_) || has(kRate, 1)) ||
        (in[kPast].present() && !MayEqual(in[kPast].shape, state))) {
      return refusal;
    }
    out[0].shape = {batch, steps, values * output_heads_};
    if (out.size() > 1) out[1].shape = state;
    if (out.size() > 2) out[2].shape = {batch, steps, heads_, keys, values};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(kQ).shape();
    const int64_t keys = shape[2] / query_heads_, values = context.input(kV).shape()[2] / heads_;
    RAGTIME_ASSIGN_OR_RETURN(Tensor states,
                             context.Allocate(DType::kFloat32, {shape[0], heads_, keys, values}));
    RAGTIME_ASSIGN_OR_RETURN(Tensor written,
                             context.Allocate(DType::kFloat32, {shape[0], heads_, values}));
    if (states.size() > 0)
      CopyBroadcast(context.has_input(kPast) ? context.input(kPast) : Tensor::Of<float>({}, {0}),
                    states);
    const auto run_heads = [&](int64_t begin, int64_t end) {
      Pacer pacer(context.parallel());
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t step = 0; step < shape[1] && pacer.Continue(keys * values); ++step) {
          const int64_t row = i / heads_ * shape[1] + step, size = keys * values;
          float* const state = states.mutable_data<float>() + i * size;
          Step(context, row, i % heads_, state, written.mutable_data<float>() + i * values);
          if (context.output_count() > 2)
            std::copy_n(
                state, size,
                context.output(2).mutable_data<float>() + (row * heads_ + i % heads_) * size);
        }
      }
    };
    context.parallel().For(shape[0] * heads_, shape[1] * keys * values, run_heads);
    if (context.output_count() > 1)
      std::copy_n(states.data(), states.byte_size(), context.output(1).mutable_data());
    return absl::OkStatus();
  }

 private:
  enum Input { kQ, kK, kV, kPast, kDecay, kRate };

  void Step(OpContext& context, int64_t row, int64_t head, float* state, float* written) const {
    const auto width = [&](Input i) { return context.input(i).shape()[2]; };
    const auto at = [&](Input i) { return context.input(i).data<float>() + row * width(i); };
    const int64_t keys = width(kQ) / query_heads_, values = width(kV) / heads_,
                  group = output_heads_ / heads_;
    // to += scale * (weights times the state)
    const auto read = [&](const float* weights, float scale, float* to) {
      for (int64_t k = 0; k < keys; ++k) {
        const float weight = scale * weights[k];
#pragma omp simd
        for (int64_t v = 0; v < values; ++v) to[v] += weight * state[k * values + v];
      }
    };

    for (int64_t k = 0; context.has_input(kDecay) && k < keys; ++k) {
      const float kept = std::exp(at(kDecay)[width(kDecay) == heads_ ? head : head * keys + k]);
      for (int64_t v = 0; v < values; ++v) state[k * values + v] *= kept;
    }
    const float* key = at(kK) + head / (heads_ / key_heads_) * keys;
    std::copy_n(at(kV) + head * values, values, written);
    if (context.has_input(kRate)) read(key, -1, written);
    const float rate = context.has_input(kRate) ? at(kRate)[head % width(kRate)] : 1;
    for (int64_t k = 0; k < keys; ++k) {
#pragma omp simd
      for (int64_t v = 0; v < values; ++v) state[k * values + v] += key[k] * (rate * written[v]);
    }
    for (int64_t query = head * group; query < (head + 1) * group; ++query) {
      float* to = context.output().mutable_data<float>() + (row * output_heads_ + query) * values;
      std::fill_n(to, values, 0.0F);
      read(at(kQ) + query / (output_heads_ / query_heads_) * keys,
           scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(keys)), to);
    }
  }

  const int64_t query_heads_;
  int64_t heads_;  // Of the values and the state.
  const int64_t key_heads_;
  int64_t output_heads_;
  const float scale_;
};

std::unique_ptr<Operator> MakeLinearAttention(NodeReader& node) {
  return Make<LinearAttention>(node);
}

}  // namespace ragtime::ops

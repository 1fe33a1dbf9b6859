// ragtime.CachedAttention and ragtime.StoreSource, which engine/framework/decoding.h describes.

#include "engine/framework/batched_operator.h"
#include "engine/framework/decoding.h"
#include "engine/framework/define.h"
#include "kernels/panels/paged_attention.h"

namespace ragtime::ops {
namespace {

using kernels::CeilDiv;
using kernels::PagedAttention;
using kernels::PagedHead;

// Where one layer's heads lie in the pages.
class PagedLayer {
 public:
  explicit PagedLayer(NodeReader& node)
      : heads(node.Require<int64_t>("key_heads")),
        first{.key_size = node.Require<int64_t>("key_size"),
              .value_size = node.Require<int64_t>("value_size"),
              .offset = node.Require<int64_t>("offset"),
              .is_bf16 = node.Flag("bf16")} {}

  PagedHead Head(const std::vector<float*>& pages, int64_t head) const {
    return {first.key_size, first.value_size, pages.data(), first.offset + head * first.floats(),
            first.is_bf16};
  }

  const int64_t heads;
  const PagedHead first;
};

// Its tasks are the heads of all the items, so that a long prompt and many single tokens share the
// threads evenly.
class CachedAttention : public BatchedOperator {
 public:
  explicit CachedAttention(NodeReader& node)
      : isa_(node.isa()),
        layer_(node),
        heads_(node.Require<int64_t>("heads")),
        scale_(node.Require<float>("scale")),
        columns_(node.Require<Shape>("columns")),
        widths_(node.Require<Shape>("widths")),
        is_cross_(!node.has_input(Input::kKeys)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = {1, NumElements(in[Input::kQueries].shape) / widths_[0],
                    heads_ * layer_.first.value_size};
    return absl::OkStatus();
  }

  bool CanBatch(ValueInfos /*in*/) const override { return true; }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override {
    return {"paged attention"};
  }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    std::vector<Task> tasks;
    int64_t most_keys = 0, cost = 0;
    bool has_prompt = false;
    for (OpContext& item : items) {
      RAGTIME_RETURN_IF_ERROR(CheckSizes(item));
      const int64_t queries = TokensOf(item) * group();
      has_prompt |= queries > PagedAttention::kMostQueries;
      most_keys = std::max(most_keys, KeysOf(item));
      cost += KeysOf(item) * layer_.heads * (layer_.first.key_size + layer_.first.value_size) *
              (1 + queries / Parallel::kMultiplyAddsPerElement);
      for (int64_t head = 0; head < layer_.heads; ++head) {
        for (int64_t first = 0; first < queries; first += PagedAttention::kMostQueries)
          tasks.push_back({&item, head, first,
                           std::min<int64_t>(PagedAttention::kMostQueries, queries - first)});
      }
    }

    // The tasks of a prompt read each other's keys, so those must all be stored first.
    Parallel& parallel = workspace.parallel();
    if (has_prompt && !is_cross_) StoreAll(items, parallel);
    const int64_t floats = kernels::RoundUp(
        PagedAttention::ScratchFloats(layer_.first, PagedAttention::kMostQueries, most_keys) +
            PagedAttention::kMostQueries * layer_.first.key_size,
        kernels::kCacheLineFloats);
    // The tasks differ in length, so the threads take them in many small parts.
    const Parallel::Split split =
        parallel.Divide(std::ssize(tasks), cost / std::ssize(tasks)).Finer();
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kFloat32, {split.threads, floats}));
    parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
      float* const own = scratch.mutable_data<float>() + thread * floats;
      float* const features = own + floats - PagedAttention::kMostQueries * layer_.first.key_size;
      for (const Task& task : absl::MakeSpan(tasks).subspan(begin, end - begin)) {
        if (!has_prompt && !is_cross_) Store(*task.item, task.head, features);
        Attend(task, &task == &tasks.back() ? task : (&task)[1], features, own);
      }
    });
    return absl::OkStatus();
  }

 private:
  using Input = CachedAttentionInput;

  // Some of the queries that share one head of keys. They are numbered token by token.
  struct Task {
    OpContext* item;
    int64_t head;
    int64_t first;
    int64_t count;
  };

  int64_t group() const { return heads_ / layer_.heads; }
  static int64_t TokensOf(OpContext& item) { return item.output().shape()[1]; }

  int64_t KeysOf(OpContext& item) const {
    return is_cross_ ? item.decoding()->source_length : item.decoding()->past + TokensOf(item);
  }

  const std::vector<float*>& PagesOf(const OpContext& item) const {
    return is_cross_ ? item.decoding()->source_pages : item.decoding()->pages;
  }

  // The shapes at load seldom prove these.
  absl::Status CheckSizes(OpContext& item) const {
    const int64_t tokens = TokensOf(item), size = layer_.first.key_size;
    bool fits = KeysOf(item) > 0 &&
                CeilDiv(KeysOf(item), kernels::kPageTokens) <= std::ssize(PagesOf(item));
    for (const int i : {Input::kQueries, Input::kKeys, Input::kValues})
      fits &= !item.has_input(i) || item.input(i).size() == tokens * widths_[i];
    if (item.has_input(Input::kCosines)) {
      const int64_t angles = item.input(Input::kCosines).size();
      fits &= angles == item.input(Input::kSines).size() &&
              (angles == tokens * size || angles == tokens * size / 2);
    }
    if (item.has_input(Input::kBias)) {
      const Tensor& bias = item.input(Input::kBias);
      fits &= bias.rank() > 0 && bias.shape().back() == KeysOf(item) &&
              CheckBroadcastsTo(ValueInfo::Of(bias).shape, {1, heads_, tokens, KeysOf(item)}).ok();
    }
    return fits ? absl::OkStatus()
                : Invalid("its inputs do not fit {} tokens and {} keys", tokens, KeysOf(item));
  }

  const float* Features(const OpContext& item, int input, int64_t token, int64_t head) const {
    const int64_t size = input == Input::kValues ? layer_.first.value_size : layer_.first.key_size;
    return item.input(input).data<float>() + token * widths_[input] + columns_[input] + head * size;
  }

  // Copies a query or a key, with its rotation if it has one.
  void Rotate(OpContext& item, int64_t token, const float* from, float scale, float* to) const {
    const int64_t size = layer_.first.key_size, half = size / 2;
    if (!item.has_input(Input::kCosines)) {
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) to[i] = from[i] * scale;
      return;
    }
    const int64_t width = item.input(Input::kCosines).shape().back(), second = width - half;
    const float* cosines = item.input(Input::kCosines).data<float>() + token * width;
    const float* sines = item.input(Input::kSines).data<float>() + token * width;
#pragma omp simd
    for (int64_t i = 0; i < half; ++i) {
      to[i] = (from[i] * cosines[i] - from[half + i] * sines[i]) * scale;
      to[half + i] = (from[half + i] * cosines[second + i] + from[i] * sines[second + i]) * scale;
    }
  }

  // `key` has room for one key.
  void Store(OpContext& item, int64_t head, float* key) const {
    const PagedHead paged = layer_.Head(PagesOf(item), head);
    for (int64_t token = 0; token < TokensOf(item); ++token) {
      Rotate(item, token, Features(item, Input::kKeys, token, head), 1, key);
      paged.Store(item.decoding()->past + token, key, Features(item, Input::kValues, token, head));
    }
  }

  void StoreAll(absl::Span<OpContext> items, Parallel& parallel) const {
    int64_t tokens = 0;
    for (OpContext& item : items) tokens += TokensOf(item);
    const int64_t cost = 8 * layer_.first.key_size * tokens / std::ssize(items);
    parallel.For(std::ssize(items) * layer_.heads, cost, [&](int64_t begin, int64_t end) {
      std::vector<float> key(layer_.first.key_size);
      for (int64_t i = begin; i < end; ++i)
        Store(items[i / layer_.heads], i % layer_.heads, key.data());
    });
  }

  const float* BiasOf(OpContext& item, int64_t token, int64_t head) const {
    if (!item.has_input(Input::kBias)) return nullptr;
    const Tensor& bias = item.input(Input::kBias);
    const Strides strides = BroadcastStrides(bias.shape(), 4);
    return bias.data<float>() + head * strides[1] + token * strides[2];
  }

  void Attend(const Task& task, const Task& next, float* features, float* scratch) const {
    OpContext& item = *task.item;
    PagedAttention::Query queries[PagedAttention::kMostQueries];
    for (int64_t i = 0; i < task.count; ++i) {
      const int64_t token = (task.first + i) / group();
      const int64_t head = task.head * group() + (task.first + i) % group();
      Rotate(item, token, Features(item, Input::kQueries, token, head), scale_,
             features + i * layer_.first.key_size);
      queries[i] = {.keys = is_cross_ ? KeysOf(item) : item.decoding()->past + token + 1,
                    .bias = BiasOf(item, token, head),
                    .output = item.output().mutable_data<float>() +
                              (token * heads_ + head) * layer_.first.value_size};
    }
    PagedAttention{isa_,
                   layer_.Head(PagesOf(item), task.head),
                   features,
                   queries,
                   task.count,
                   layer_.Head(PagesOf(*next.item), next.head),
                   CeilDiv(KeysOf(*next.item), kernels::kPageTokens)}
        .Run(scratch);
  }

  const kernels::Isa isa_;
  const PagedLayer layer_;
  const int64_t heads_;
  const float scale_;
  const Shape columns_;
  const Shape widths_;
  const bool is_cross_;
};

class StoreSource : public Operator {
 public:
  explicit StoreSource(NodeReader& node) : layer_(node) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos /*in*/, absl::Span<ValueInfo> out) const override {
    out[0].shape = {1};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor &keys = context.input(0), &values = context.input(1);
    const int64_t tokens = context.decoding()->source_length;
    const int64_t key_size = layer_.first.key_size, value_size = layer_.first.value_size;
    if (keys.shape() != Shape{1, layer_.heads, tokens, key_size} ||
        values.shape() != Shape{1, layer_.heads, tokens, value_size}) {
      return Invalid("keys of shape {} and values of shape {} do not fit {} steps of the encoder",
                     ToString(keys.shape()), ToString(values.shape()), tokens);
    }
    context.parallel().For(layer_.heads, 8 * tokens * key_size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin * tokens; i < end * tokens; ++i) {
        layer_.Head(context.decoding()->source_pages, i / tokens)
            .Store(i % tokens, keys.data<float>() + i * key_size,
                   values.data<float>() + i * value_size);
      }
    });
    *context.output().mutable_data<int64_t>() = tokens;
    return absl::OkStatus();
  }

 private:
  const PagedLayer layer_;
};

}  // namespace

std::unique_ptr<Operator> MakeCachedAttention(NodeReader& node) {
  return Make<CachedAttention>(node);
}
std::unique_ptr<Operator> MakeStoreSource(NodeReader& node) { return Make<StoreSource>(node); }

}  // namespace ragtime::ops

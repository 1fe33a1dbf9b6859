// ragtime.FindKeys and ragtime.CountNgrams, which engine/framework/ml.h describes.

#include "engine/operators/ml/row_function.h"
#include "engine/tensor/strings.h"

namespace ragtime::ops {
namespace {

constexpr int64_t kCostOfSearch = 128;

// `key_at` gives `count` keys in ascending order. Returns `count` if none is the one wanted.
template <typename Key>
int64_t Search(int64_t count, const Key& wanted, const auto& key_at) {
  int64_t place = 0;
  for (int64_t end = count; place < end;) {
    const int64_t middle = place + (end - place) / 2;
    if (key_at(middle) < wanted) {
      place = middle + 1;
    } else {
      end = middle;
    }
  }
  return place < count && key_at(place) == wanted ? place : count;
}

class FindKeys : public Operator {
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }
  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 0; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    if (context.input(0).dtype() == DType::kString) return Find(context, StringAt);
    return Dispatch<TypeSet{DType::kInt64, DType::kFloat64}>(
        context.input(0).dtype(), [&]<typename T>(T) {
          return Find(context, [](const Tensor& tensor, int64_t i) { return tensor.data<T>()[i]; });
        });
  }

  static absl::Status Find(OpContext& context, const auto& element) {
    const Tensor &x = context.input(0), &keys = context.input(1);
    const int64_t count = keys.size();
    context.parallel().For(x.size(), kCostOfSearch, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        context.output().mutable_data<int64_t>()[i] =
            Search(count, element(x, i), [&](int64_t place) { return element(keys, place); });
      }
    });
    return absl::OkStatus();
  }
};

class CountNgrams : public RowFunction {
 public:
  explicit CountNgrams(NodeReader& node)
      : tokens_(node.Require<int64_t>("tokens")),
        columns_(node.Require<int64_t>("columns")),
        most_skips_(node.Require<int64_t>("max_skip_count")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return InferRows(in[0], columns_, out[0]);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t length = x.shape().back();
    context.parallel().For(
        CountRows(x), columns_ + length * kCostOfSearch, [&](int64_t begin, int64_t end) {
          Pacer pacer(context.parallel());
          for (int64_t row = begin; row < end; ++row) {
            float* const counts = context.output().mutable_data<float>() + row * columns_;
            std::fill_n(counts, columns_, 0.0F);
            Count(context, Ints(x.data<int64_t>() + row * length, length), pacer, counts);
          }
        });
    return absl::OkStatus();
  }

 private:
  void Count(const OpContext& context, Ints row, Pacer& pacer, float* counts) const {
    const auto *edges = context.input(1).data<int64_t>(),
               *columns = context.input(2).data<int64_t>();
    const int64_t none = context.input(1).size(), length = std::ssize(row);
    const auto follow = [&](int64_t state, int64_t token) {
      return Search(none, state * tokens_ + token, [&](int64_t i) { return edges[i]; });
    };
    for (int64_t first = 0; first < length; ++first) {
      const int64_t start = follow(0, row[first]);
      if (!pacer.Continue(kCostOfSearch)) return;
      if (start == none) continue;
      if (columns[start] >= 0) ++counts[columns[start]];
      for (int64_t skips = 0; skips <= most_skips_ && first + skips < length; ++skips) {
        if (!pacer.Continue(kCostOfSearch)) return;
        for (int64_t edge = start, next = first + skips + 1; next < length; next += skips + 1) {
          edge = follow(edge + 1, row[next]);
          if (edge == none) break;
          if (columns[edge] >= 0) ++counts[columns[edge]];
        }
      }
    }
  }

  const int64_t tokens_;
  const int64_t columns_;
  const int64_t most_skips_;
};

}  // namespace

std::unique_ptr<Operator> MakeFindKeys(NodeReader& node) { return Make<FindKeys>(node); }
std::unique_ptr<Operator> MakeCountNgrams(NodeReader& node) { return Make<CountNgrams>(node); }

}  // namespace ragtime::ops

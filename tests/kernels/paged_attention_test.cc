#include "kernels/panels/paged_attention.h"

#include <algorithm>
#include <numeric>

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(PagedAttentionTest);

struct Sequence {
  explicit Sequence(Random& random)
      : length(random.Int(1, 150)),
        head{random.Int(1, 80), random.Int(1, 80), nullptr, 0, random.Coin()},
        queries(random.Floats(length * head.key_size)),
        keys(random.Floats(length * head.key_size)),
        values(random.Floats(length * head.value_size)),
        bias(random.Floats(random.Coin() ? length * length : 0)),
        pages(CeilDiv(length, kPageTokens), Guarded<float>(head.floats(), NAN)) {
    for (Guarded<float>& page : pages) pointers.push_back(page.data());
    head.pages = pointers.data();
  }

  // Stores and attends to the tokens, up to `most` at a time.
  Guarded<float> Attend(Isa isa, Random& random, int64_t most) const {
    Guarded<float> output(length * head.value_size);
    for (int64_t first = 0, count = 0; first < length; first += count) {
      count = std::min(random.Int(1, most), length - first);
      std::vector<PagedAttention::Query> rows;
      for (int64_t i = first; i < first + count; ++i) {
        head.Store(i, &keys[i * head.key_size], &values[i * head.value_size]);
        rows.push_back(
            {i + 1, bias.empty() ? nullptr : &bias[i * length], &output[i * head.value_size]});
      }
      Guarded<float> scratch(PagedAttention::ScratchFloats(head, count, first + count));
      PagedAttention{isa, head, &queries[first * head.key_size], rows.data(), count}.Run(
          scratch.data());
    }
    return output;
  }

  double Stored(float value) const {
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return head.is_bf16 ? std::ldexp(std::nearbyint(256 * fraction) / 256, exponent) : value;
  }

  std::vector<double> ReferenceWeights(int64_t query) const {
    std::vector<double> scores(query + 1);
    for (int64_t key = 0; key <= query; ++key) {
      const float* features = &queries[query * head.key_size];
      scores[key] = std::inner_product(
          features, features + head.key_size, &keys[key * head.key_size],
          bias.empty() ? 0.0 : bias[query * length + key], std::plus(),
          [&](double feature, float stored) { return feature * Stored(stored); });
    }
    return ReferenceSoftmax(scores);
  }

  int64_t length;
  PagedHead head;
  Guarded<float> queries, keys, values, bias;
  std::vector<Guarded<float>> pages;
  std::vector<float*> pointers;
};

TEST_P(PagedAttentionTest, MatchesTheReferenceWithTheSameBitsInAnyChunks) {
  for (int trial = 0; trial < 25; ++trial) {
    const Sequence sequence(random_);
    const Guarded<float> output = sequence.Attend(isa(), random_, PagedAttention::kMostQueries);
    const int64_t width = sequence.head.value_size;
    for (int64_t query = 0; query < sequence.length; ++query) {
      const std::vector<double> weights = sequence.ReferenceWeights(query);
      for (int64_t j = 0; j < width; ++j) {
        double sum = 0;
        for (int64_t key = 0; key <= query; ++key)
          sum += weights[key] * sequence.Stored(sequence.values[key * width + j]);
        ASSERT_NEAR(output[query * width + j], sum, 1e-5);
      }
    }
    ASSERT_TRUE(
        SameBits(sequence.Attend(isa(), random_, 1).data(), output.data(), std::ssize(output)));
  }
}

TEST_P(PagedAttentionTest, ALaterTokenThatIsNotFiniteChangesNothing) {
  for (int trial = 0; trial < 10; ++trial) {
    Sequence sequence(random_);
    const Guarded<float> before = sequence.Attend(isa(), random_, 1);
    sequence.keys.back() = NAN;
    sequence.values.back() = kInfinity;
    const Guarded<float> after = sequence.Attend(isa(), random_, PagedAttention::kMostQueries);
    ASSERT_TRUE(
        SameBits(after.data(), before.data(), (sequence.length - 1) * sequence.head.value_size));
  }
}

}  // namespace
}  // namespace ragtime::kernels

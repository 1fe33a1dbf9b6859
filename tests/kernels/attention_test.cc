#include "kernels/f32/attention.h"

#include "kernels/tiling.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

constexpr float kScale = 0.3F;

struct Problem {
  Problem(Random& random, int64_t queries, int64_t keys, int64_t features, int64_t value_features)
      : q(random.Floats(queries * features)),
        k(random.Floats(keys * features)),
        v(random.Floats(keys * value_features)),
        mask(random.Floats(queries * keys)),
        output(queries * value_features),
        head{EitherOrder<const float>(random, q.data(), queries, features),
             EitherOrder<const float>(random, k.data(), keys, features),
             EitherOrder<const float>(random, v.data(), keys, value_features),
             {mask.data(), queries, keys},
             EitherOrder(random, output.data(), queries, value_features)} {}

  template <typename T>
  static Matrix<T> EitherOrder(Random& random, T* data, int64_t rows, int64_t columns) {
    return random.Coin() ? Matrix<T>{data, rows, columns}
                         : Matrix<T>{data, columns, rows}.Transposed();
  }

  // Goes backwards, so that a short last block stages the mask before the whole ones use it.
  void Run(Isa isa, bool zero_nan_weights = false) const {
    struct alignas(64) Line {
      float floats[kCacheLineFloats];
    } line;
    std::ranges::fill(line.floats, NAN);
    Guarded<Line> scratch(Attention::ScratchSize(isa, head) / kCacheLineFloats, line);
    Attention attention({isa, kScale, zero_nan_weights}, scratch[0].floats);
    for (int64_t block = Attention::Blocks(isa, head); block-- > 0;) attention.Run(head, block);
  }

  void Check(int64_t query) const {
    std::vector<double> scores(head.keys.rows);
    for (int64_t key = 0; key < head.keys.rows; ++key) {
      for (int64_t i = 0; i < head.keys.columns; ++i) {
        scores[key] += double{kScale} * head.queries(query, i) * head.keys(key, i);
      }
      if (head.mask.data != nullptr) scores[key] += head.mask(query, key);
    }
    const std::vector<double> weights = ReferenceSoftmax(scores);
    for (int64_t i = 0; i < head.values.columns; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < head.keys.rows; ++key) sum += weights[key] * head.values(key, i);
      ASSERT_NEAR(head.output(query, i), sum, 16 * kEpsilon) << "query " << query;
    }
  }

  Guarded<float> q, k, v, mask, output;
  AttentionHead head;
};

ON_EACH_ISA(AttentionTest);

TEST_P(AttentionTest, MatchesReference) {
  for (int i = 0; i < 120; ++i) {
    Problem problem(random_, random_.Int(1, 40), random_.Int(1, 40), random_.Int(1, 35),
                    random_.Int(1, 35));
    if (i % 4 == 1) problem.head.mask.data = nullptr;
    if (i % 4 == 2) problem.head.mask.row_stride = 0;
    if (i % 4 == 3) problem.head.mask.column_stride = 0;
    problem.Run(isa());
    for (int64_t query = 0; query < problem.head.queries.rows; ++query) problem.Check(query);
  }
}

TEST_P(AttentionTest, LongSequenceMatchesReferenceAndAQueryHasTheSameBitsAlone) {
  for (int i = 0; i < 7; ++i) {
    const bool has_narrow_blocks = i == 6;
    Problem problem(random_, has_narrow_blocks ? 19 : random_.Int(340, 400),
                    has_narrow_blocks ? 66'000 : random_.Int(60, 200), random_.Int(1, 20),
                    random_.Int(1, 20));
    problem.Run(isa());
    const std::vector<float> together(problem.output.begin(), problem.output.end());
    const AttentionHead all = problem.head;
    for (int64_t query = 0; query < all.queries.rows; query += 7) {
      problem.head = all;
      problem.Check(query);
      problem.head.queries.data = &all.queries(query, 0);
      problem.head.mask.data = &all.mask(query, 0);
      problem.head.output.data = &all.output(query, 0);
      problem.head.queries.rows = problem.head.mask.rows = problem.head.output.rows = 1;
      problem.Run(isa());
    }
    ASSERT_TRUE(SameBits(problem.output.data(), together.data(), std::ssize(together)));
  }
}

TEST_P(AttentionTest, HonoursMasksOfInfinityAndTheLowestFloat) {
  Problem problem(random_, 4, 9, 8, 8);
  std::fill_n(&problem.mask[0], 5, -kInfinity);
  std::fill_n(&problem.mask[9 + 4], 5, std::numeric_limits<float>::lowest());
  std::fill_n(&problem.mask[18], 9, std::numeric_limits<float>::lowest());
  std::fill_n(&problem.mask[27], 9, -kInfinity);

  problem.Run(isa());
  EXPECT_TRUE(std::isnan(problem.head.output(3, 5)));
  problem.Run(isa(), /*zero_nan_weights=*/true);
  EXPECT_EQ(problem.head.output(3, 5), 0);
  for (int64_t query = 0; query < 3; ++query) problem.Check(query);
}

}  // namespace
}  // namespace ragtime::kernels

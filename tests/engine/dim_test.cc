#include "engine/graph/dim.h"

#include <gmock/gmock.h>

#include "tests/random.h"
#include "tests/status.h"

namespace ragtime {
namespace {

const Dim kBatch = Dim::Symbol(1, Dim::kBatch);
const Dim kSteps = Dim::Symbol(2, Dim::kSequence);

TEST(DimTest, ProductsCancel) {
  EXPECT_TRUE(NumElements({kBatch, kSteps, 384}) / NumElements({kSteps, 32, kBatch}) == 12);
  EXPECT_TRUE(kSteps + kSteps == kSteps * 2);
}

TEST(DimTest, WhatCannotBeExpressedIsUnknownButKeepsItsSources) {
  const Dim frames = (kSteps - 3) / 2;
  EXPECT_TRUE(frames.is_unknown());
  EXPECT_EQ(frames.sources(), Dim::kSequence);
  EXPECT_FALSE(frames == Dim(frames));
  EXPECT_FALSE(DefinitelyUnequal(frames, 7));
}

// Rewrites rest on this: whatever symbols prove equal is equal for real sizes.
TEST(DimTest, EqualityHoldsForRealSizes) {
  int proofs = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    Random random(seed);
    std::vector<std::pair<Dim, int64_t>> terms = {
        {kBatch, random.Int(1, 5)}, {kSteps, random.Int(1, 9)}, {2, 2}, {3, 3}, {-1, -1}};
    while (terms.size() < 30) {
      const auto [a, x] = terms[random.Int(0, std::ssize(terms) - 1)];
      const auto [b, y] = terms[random.Int(0, 4)];
      const std::pair<Dim, int64_t> results[] = {
          {a + b, x + y}, {a - b, x - y}, {a * b, x * y}, {a / b, x / y}};
      const auto& [dim, size] = results[random.Int(0, 3)];
      for (const auto& [other, other_size] : terms) {
        proofs += int{dim == other && !dim.is_number()};
        ASSERT_TRUE(dim != other || size == other_size) << dim.ToString() << ", seed " << seed;
      }
      terms.emplace_back(dim, size);
    }
  }
  EXPECT_GT(proofs, 50);
}

TEST(DimTest, Broadcasts) {
  EXPECT_EQ(ToString(Must(Broadcast({kBatch, 1, kSteps}, {5, 7}))), "[s1, 5, 7]");
  EXPECT_FALSE(Must(Broadcast({kBatch}, {kSteps}))[0] == kBatch);  // Either may be 1.
  EXPECT_THAT(Broadcast({kBatch, 2}, {3}), Fails(absl::StatusCode::kInvalidArgument, "[s1, 2]"));
}

}  // namespace
}  // namespace ragtime

#include "engine/tensor/tensor.h"

#include <gmock/gmock.h>

#include <cstring>

#include "engine/tensor/layout.h"
#include "engine/tensor/padding.h"
#include "tests/random.h"
#include "tests/status.h"

namespace ragtime {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

TEST(TensorTest, BytesMustFillTheShapeExactly) {
  EXPECT_EQ(Must(Tensor::FromBytes(DType::kInt16, {2, 0}, "")).size(), 0);
  EXPECT_THAT(Tensor::FromBytes(DType::kInt16, {2}, "abc"),
              Fails(StatusCode::kInvalidArgument, "3"));
  EXPECT_THAT(Tensor::FromBytes(DType::kInt8, {int64_t{1} << 32, int64_t{1} << 32}, ""),
              Fails(StatusCode::kInvalidArgument, "4294967296"));
}

TEST(TensorTest, ChargeLastsAsLongAsTheBuffer) {
  Arena heap;
  const auto budget = std::make_shared<MemoryBudget>(100);
  Tensor alias = Must(Tensor::Allocate(DType::kFloat32, {20}, heap, budget)).Reshaped({4, 5});
  EXPECT_THAT(Tensor::Allocate(DType::kFloat32, {6}, heap, budget),
              Fails(StatusCode::kResourceExhausted, "100"));
  EXPECT_EQ(budget->used(), 80);
  alias = {};
  EXPECT_EQ(budget->used(), 0);
}

TEST(ArenaTest, LiveBuffersNeverOverlapAndFreedOnesMergeAgain) {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  GTEST_SKIP() << "every buffer comes from the heap";
#endif
  constexpr int64_t kCapacity = 1 << 16;
  Arena arena(kCapacity);
  const std::byte* start = Must(arena.Allocate(1))->data();
  Random random(0);
  std::vector<std::pair<std::shared_ptr<Buffer>, std::string>> slots(40);
  for (int round = 0; round < 5000; ++round) {
    auto& [buffer, content] = slots[random.Int(0, 39)];
    ASSERT_TRUE(!buffer || std::memcmp(buffer->data(), content.data(), content.size()) == 0);
    content.assign(random.Int(0, 4000), static_cast<char>(round));  // Some overflow to the heap.
    buffer = Must(arena.Allocate(std::ssize(content)));
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer->data()) % Buffer::kAlignment, 0);
    std::memcpy(buffer->data(), content.data(), content.size());
  }
  slots.clear();
  EXPECT_EQ(Must(arena.Allocate(kCapacity))->data(), start);
}

TEST(LayoutTest, ItemThatCannotPayLeavesNoGap) {
  Arena heap;
  Layout layout({{}, {std::make_shared<MemoryBudget>(4)}, {}});
  const Ragged value = AllocateRagged(
      layout, DType::kFloat32,
      [](int item) {
        return Shape{item + 1, 3};
      },
      heap);
  EXPECT_THAT(layout.status(1), Fails(StatusCode::kResourceExhausted, ""));
  EXPECT_EQ(value[2].shape(), (Shape{3, 3}));
  EXPECT_TRUE(value[2].Follows(value[0]));
}

TEST(PaddingTest, PadsEveryAxisAndMasksOne) {
  const Tensor items[] = {Tensor::Of<int8_t>({2, 1}, {1, 2}),
                          Tensor::Of<int8_t>({1, 3}, {3, 4, 5})};
  const Shape shape = Must(PaddedShape(items));
  ASSERT_EQ(shape, (Shape{2, 2, 3}));
  std::vector<int8_t> values(12);
  WritePadded(items, shape, 0, Must(PaddingScalar(DType::kInt8, 9)),
              reinterpret_cast<std::byte*>(values.data()));
  EXPECT_THAT(values, ElementsAre(1, 9, 9, 2, 9, 9, 3, 4, 5, 9, 9, 9));
  std::vector<int8_t> mask(6, 7);
  WriteMask(items, 1, 3, DType::kBool, reinterpret_cast<std::byte*>(mask.data()));
  EXPECT_THAT(mask, ElementsAre(1, 0, 0, 1, 1, 1));
}

}  // namespace
}  // namespace ragtime

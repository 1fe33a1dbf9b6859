#include "engine/tensor/tensor.h"

#include <gmock/gmock.h>

#include <cstring>

#include "engine/tensor/batch_layout.h"
#include "engine/tensor/half.h"
#include "engine/tensor/nans.h"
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

template <typename Bits>
void ExpectPlainNans(DType dtype, Bits infinity, Bits plain) {
  const auto tensor_of = [&](const std::vector<Bits>& bits) {
    return Tensor(dtype, {std::ssize(bits)}, Tensor::Of<Bits>({std::ssize(bits)}, bits).buffer());
  };
  const auto sign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
  std::vector<Bits> numbers(37, infinity);
  numbers[1] = sign;
  numbers[2] |= sign;
  const Tensor clean = tensor_of(numbers);
  Arena heap;
  EXPECT_EQ(Must(WithPlainNans(clean, heap, nullptr)).buffer(), clean.buffer());

  for (const Bits nan : std::vector<Bits>{static_cast<Bits>(infinity + 1), static_cast<Bits>(-1)}) {
    for (size_t place = 0; place < numbers.size(); ++place) {
      std::vector<Bits> given = numbers, expected = numbers;
      given[place] = nan;
      expected[place] = plain;
      EXPECT_TRUE(Must(WithPlainNans(tensor_of(given), heap, nullptr)) == tensor_of(expected))
          << place;
    }
  }
}

TEST(TensorTest, EveryNanBecomesThePlainOneAndNothingElseChanges) {
  ExpectPlainNans<uint16_t>(DType::kFloat16, 0x7C00, 0x7E00);
  ExpectPlainNans<uint16_t>(DType::kBfloat16, 0x7F80, 0x7FC0);
  ExpectPlainNans<uint32_t>(DType::kFloat32, 0x7F80'0000, 0x7FC0'0000);
  ExpectPlainNans<uint64_t>(DType::kFloat64, 0x7FF0ULL << 48, 0x7FF8ULL << 48);
}

// It takes every half, and the floats at and beside each point where a rounding changes.
template <DType kHalf>
void ExpectFloatsConvertAsDoublesDo() {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    ASSERT_EQ(std::bit_cast<uint32_t>(HalfToFloat<kHalf>(bits)),
              std::bit_cast<uint32_t>(static_cast<float>(HalfValue(kHalf, bits))))
        << bits;
  }
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    for (const uint32_t bits : {(high << 12) - 1, high << 12, (high << 12) + 1}) {
      const auto value = std::bit_cast<float>(bits);
      ASSERT_EQ(FloatToHalf<kHalf>(value), HalfBits(kHalf, value)) << bits;
    }
  }
}

TEST(HalfTest, FloatsConvertAsDoublesDo) {
  ExpectFloatsConvertAsDoublesDo<DType::kFloat16>();
  ExpectFloatsConvertAsDoublesDo<DType::kBfloat16>();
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

TEST(ArenaTest, LargeBuffersAreReusedWithinTheSamePeak) {
  constexpr int64_t kLarge = Buffer::kLeastMapped;
  const auto budget = std::make_shared<MemoryBudget>(3 * kLarge);
  Arena arena = Arena().ChargingHeapTo(budget);
  std::shared_ptr<SpareBuffers> spares = arena.KeepSpares();
  const std::byte* const first = Must(arena.Allocate(2 * kLarge))->data();
  EXPECT_EQ(budget->used(), 2 * kLarge);
  EXPECT_EQ(Must(arena.Allocate(2 * kLarge))->data(), first);

  std::shared_ptr<Buffer> last = Must(arena.Allocate(3 * kLarge));
  spares.reset();
  EXPECT_EQ(budget->used(), 3 * kLarge);
  last.reset();
  EXPECT_EQ(budget->used(), 0);
}

TEST(BatchLayoutTest, ItemThatCannotPayLeavesNoGap) {
  Arena heap;
  BatchLayout layout({{}, {std::make_shared<MemoryBudget>(4)}, {}});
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
  WritePadded(items, shape, 0, Must(PaddingScalar(DType::kInt8, 9)), 0,
              {reinterpret_cast<std::byte*>(values.data()), values.size()});
  EXPECT_THAT(values, ElementsAre(1, 9, 9, 2, 9, 9, 3, 4, 5, 9, 9, 9));
  std::vector<int8_t> mask(6, 7);
  WriteMask(items, 1, 3, DType::kBool, reinterpret_cast<std::byte*>(mask.data()));
  EXPECT_THAT(mask, ElementsAre(1, 0, 0, 1, 1, 1));
}

}  // namespace
}  // namespace ragtime

// Copies against naive references, with their parts run out of order.

#include "engine/operators/shape/copying.h"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/framework/axes.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

class Backwards : public Parallel {
 public:
  int width() const override { return 3; }
  void RunParts(const Split& split, Part body) override {
    shared_loops += split.threads > 1;
    for (int64_t part = split.parts; part-- > 0;)
      body(static_cast<int>(part % split.threads), part);
  }

  int shared_loops = 0;
};

// Each size is short or long, so that some shapes have many blocks and some have tiny ones.
Shape RandomShape(Random& random) {
  Shape shape;
  for (int64_t rank = random.Int(0, 5); rank > 0; --rank) {
    const int64_t room = std::max<int64_t>(60'000 / CountElements(shape), 1);
    const int64_t size =
        random.Int(1, std::min(room, random.Coin() ? 4 : int64_t{1} << random.Int(3, 15)));
    shape.insert(shape.begin() + random.Int(0, std::ssize(shape)), size);
  }
  return shape;
}

std::string RandomBytes(Random& random, int64_t count) {
  std::string bytes(count, 0);
  for (auto state = static_cast<uint32_t>(random.Int(0, 1 << 30)); char& byte : bytes)
    byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  return bytes;
}

TEST(CopyingTest, StridedCopyMatchesReferenceAndWritesNothingElse) {
  Random random(0);
  Backwards parallel;
  for (int round = 0; round < 500; ++round) {
    const Shape source = RandomShape(random);
    const int64_t bytes = int64_t{1} << random.Int(0, 3);
    Shape order(source.size());
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 1; round % 2 == 0 && i < order.size(); ++i)
      std::swap(order[i], order[random.Int(0, static_cast<int64_t>(i))]);

    // The source is transposed, and some of its axes are reversed, thinned out or broadcast.
    Shape shape = Permuted(source, order), padded = shape;
    Strides reads = Permuted(DenseStrides(source), order);
    int64_t start = 0;
    for (size_t i = 0; i < shape.size(); ++i) {
      const int64_t step = std::array{1, 1, 1, 1, 0, -1, 2}[random.Int(0, 6)];
      if (step < 0) start += (shape[i] - 1) * reads[i];
      if (step == 2) shape[i] = (shape[i] + 1) / 2;
      reads[i] *= step;
      padded[i] = shape[i] + (random.Int(0, 4) == 0);
    }
    const Strides writes = DenseStrides(padded);

    const std::string from = RandomBytes(random, CountElements(source) * bytes);
    std::string actual = RandomBytes(random, CountElements(padded) * bytes), expected = actual;
    for (int64_t position = 0, count = CountElements(shape); position < count; ++position) {
      int64_t read = start, write = 0, rest = position;
      for (size_t i = shape.size(); i-- > 0; rest /= shape[i]) {
        read += rest % shape[i] * reads[i];
        write += rest % shape[i] * writes[i];
      }
      from.copy(&expected[write * bytes], bytes, read * bytes);
    }
    CopyStrided(parallel, shape, bytes, reinterpret_cast<const std::byte*>(&from[start * bytes]),
                reads, reinterpret_cast<std::byte*>(actual.data()), writes);
    ASSERT_TRUE(actual == expected) << ToString(shape) << " read at " << ToString(reads);
  }
  EXPECT_GT(parallel.shared_loops, 10);
}

TEST(CopyingTest, TakeMatchesReference) {
  Random random(0);
  Backwards parallel;
  for (const int64_t slice : {1, 2, 3, 4, 8, 100, 300'000}) {
    for (const int64_t tables : {1, 3}) {
      const int64_t size = random.Int(1, 7);
      std::vector<int64_t> indices(random.Int(2, 4) + 20'000 / slice);
      for (int64_t& index : indices) index = random.Int(0, size - 1);
      const std::string from = RandomBytes(random, tables * size * slice);
      std::string expected;
      for (int64_t table = 0; table < tables; ++table) {
        for (const int64_t index : indices)
          expected.append(from, (table * size + index) * slice, slice);
      }
      const Shape shape = {tables, std::ssize(indices), slice};
      Tensor actual = *Tensor::FromBytes(DType::kUint8, shape, std::string(expected.size(), 0));
      Take(parallel, *Tensor::FromBytes(DType::kUint8, {tables, size, slice}, from), 1, indices,
           actual);
      ASSERT_TRUE(actual == *Tensor::FromBytes(DType::kUint8, shape, expected)) << ToString(shape);
    }
  }
  EXPECT_GT(parallel.shared_loops, 5);
}

}  // namespace
}  // namespace ragtime

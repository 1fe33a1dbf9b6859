#include "server/core/reply.h"

#include <gmock/gmock.h>

#include <random>

#include "engine/tensor/padding.h"
#include "server/api/tensor_bytes.h"
#include "tests/status.h"

namespace ragtime {
namespace {

std::string ReadInPieces(Reply reply, std::mt19937& random) {
  std::string bytes;
  while (reply.size() > 0) reply.Read(std::min<int64_t>(1 + random() % 9, reply.size()), bytes);
  return bytes;
}

// The element of a padded tensor at one position, found the slow way.
int16_t NaiveElement(const std::vector<Tensor>& items, const Shape& padded, int batch_axis,
                     int64_t position, int16_t padding) {
  Shape index(padded.size());
  for (size_t axis = padded.size(); axis-- > 0; position /= padded[axis])
    index[axis] = position % padded[axis];
  const Tensor& item = items[index[batch_axis]];
  index[batch_axis] = 0;
  int64_t source = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] >= item.shape()[axis]) return padding;
    source = source * item.shape()[axis] + index[axis];
  }
  return item.data<int16_t>()[source];
}

TEST(ReplyTest, TensorsReadInAnyPiecesAreTheirPaddedValuesAndMasks) {
  constexpr int16_t kPadding = 0x0102;
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int rank = 2 + static_cast<int>(random() % 3);
    const int batch_axis = static_cast<int>(random() % rank);
    const int sequence_axis = (batch_axis + 1) % rank;
    std::vector<Tensor> items(1 + random() % 3);
    for (Tensor& item : items) {
      Shape shape(rank);
      for (int64_t& size : shape) size = std::min<int64_t>(random() % 6, 3);
      shape[batch_axis] = 1;
      std::vector<int16_t> values(CountElements(shape));
      for (int16_t& value : values) value = static_cast<int16_t>(random());
      item = Tensor::Of<int16_t>(shape, values);
    }
    TensorSpec spec;
    spec.batch_axis = batch_axis;
    spec.sequence_axis = sequence_axis;
    const PaddedOutput padded = Must(PaddedOutput::Of(spec, items, {.batch_first = false}));

    std::vector<int16_t> values(CountElements(padded.shape()));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = NaiveElement(items, padded.shape(), batch_axis, i, kPadding);
    }
    const Tensor padding = Must(PaddingScalar(DType::kInt16, kPadding));
    ASSERT_EQ(ReadInPieces(ValueBytes(padded, padding).ToReply(), random),
              std::string(reinterpret_cast<const char*>(values.data()), 2 * values.size()));

    std::string mask;
    std::vector<std::vector<bool>> real;
    for (const Tensor& item : items) {
      std::vector<bool>& steps = real.emplace_back();
      const bool has_holes = random() % 2 == 0;
      for (int64_t step = 0; step < item.shape()[sequence_axis]; ++step) {
        if (has_holes) steps.push_back(random() % 2 == 0);
        mask += !has_holes || steps.back() ? '\1' : '\0';
      }
      mask.resize(real.size() * padded.mask_shape()[1]);
    }
    ASSERT_EQ(ReadInPieces(MaskBytes(padded, real).ToReply(), random), mask);
  }
}

TEST(ReplyTest, StoredAndMadeBytesKeepTheirOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Reply> halves(2);
    std::string expected;
    for (int i = 0; i < 8; ++i) {
      const std::string bytes = std::to_string(random()).substr(0, random() % 4);
      const auto make = [bytes](int64_t offset, absl::Span<char> to) {
        bytes.copy(to.data(), to.size(), offset);
      };
      halves[i / 4].Append(random() % 2 == 0 ? Reply(bytes) : Reply(std::ssize(bytes), 0, make));
      expected += bytes;
    }
    halves[0].Append(std::move(halves[1]));
    ASSERT_EQ(ReadInPieces(std::move(halves[0]), random), expected);
  }
}

TEST(ReplyTest, FlatteningLetsGoOfTheSourcesButNotOfTheOwners) {
  const auto source = std::make_shared<char>('x');
  const auto owner = std::make_shared<int>();
  Reply reply("a");
  reply.Append(AsProtobufField(2, Reply(300, 1, [source](int64_t, absl::Span<char> to) {
                                 std::ranges::fill(to, *source);
                               })));
  reply.Keep(owner);
  reply.Flatten();
  EXPECT_EQ(source.use_count(), 1);
  EXPECT_EQ(owner.use_count(), 2);
  std::mt19937 random(1);
  EXPECT_EQ(ReadInPieces(std::move(reply), random), "a\x12\xAC\x02" + std::string(300, 'x'));
}

}  // namespace
}  // namespace ragtime

// A message that is cut up as it arrives must parse as protobuf parses it whole.

#include "server/core/wire_message.h"

#include <gmock/gmock.h>
#include <google/protobuf/util/message_differencer.h>

#include <random>

#include "inference/service.pb.h"
#include "ragtime/v1/inference.pb.h"
#include "server/core/parsing.h"
#include "tests/status.h"

namespace ragtime {
namespace {

using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

class WireMessageTest : public testing::Test {
 protected:
  std::string Bytes() {
    constexpr size_t kSizes[] = {0, 3, 4095, 4096, 20'000, 70'000};
    std::string bytes(kSizes[random_() % std::size(kSizes)], 'x');
    for (size_t i = 0; i < bytes.size(); i += 97) bytes[i] = static_cast<char>(random_());
    return bytes;
  }

  std::string RandomPredict() {
    v1::PredictRequest message;
    message.set_model("model");
    message.set_priority(random_());
    for (int i = random_() % 3; i >= 0; --i) {
      v1::Input& input = *message.add_inputs();
      input.set_name("input");
      for (int j = random_() % 4; j > 0; --j) {
        v1::Sequence& sequence = *input.add_sequences();
        sequence.mutable_shape()->add_sizes(j);
        sequence.set_data(Bytes());
        if (random_() % 4 == 0) sequence.mutable_floats()->Resize(9000, 0.5);
      }
    }
    message.add_outputs()->set_padding_value(2);
    return message.SerializeAsString();
  }

  std::string RandomInfer() {
    inference::ModelInferRequest message;
    message.set_id(std::string(random_() % 2 * 5000, 'i'));
    (*message.mutable_parameters())["key"].set_string_param(std::string(random_() % 9000, 'p'));
    for (int i = random_() % 4; i >= 0; --i) {
      message.add_inputs()->mutable_contents()->add_bytes_contents(Bytes());
      message.add_raw_input_contents(Bytes());
    }
    return message.SerializeAsString();
  }

  WireMessage Receive(std::string_view bytes, const Message& type) {
    WireMessage wire(std::ssize(bytes), type.GetDescriptor());
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, 1 + random_() % (random_() % 2 ? 9 : 9000));
      wire.Append(part);
      bytes.remove_prefix(part.size());
      EXPECT_EQ(wire.missing(), bytes.size());
    }
    return wire;
  }

  // Takes the server's two steps, with the message cut and uncut. Returns whether it was valid.
  template <typename Type>
  bool ExpectSameAsWhole(const std::string& bytes) {
    const auto parse = [](WireMessage wire, Type& message) -> absl::StatusOr<int64_t> {
      RAGTIME_ASSIGN_OR_RETURN(const int64_t size, ParsedSize(wire, *Type::descriptor(), 1 << 30));
      RAGTIME_RETURN_IF_ERROR(Parse(std::move(wire), message));
      return size;
    };
    WireMessage uncut(std::ssize(bytes), /*type=*/nullptr);
    uncut.Append(bytes);
    Type expected;
    Type actual;
    const absl::StatusOr<int64_t> size = parse(std::move(uncut), expected);
    EXPECT_EQ(parse(Receive(bytes, actual), actual), size);
    if (!size.ok()) return false;
    EXPECT_TRUE(expected.ParseFromString(bytes));
    EXPECT_TRUE(MessageDifferencer::Equals(actual, expected));
    return true;
  }

  std::mt19937 random_{1};
};

TEST_F(WireMessageTest, ParsesAsAWholeMessageDoes) {
  for (int trial = 0; trial < 100; ++trial) {
    // Two messages in a row are one, in which the later values win.
    EXPECT_TRUE(ExpectSameAsWhole<v1::PredictRequest>(RandomPredict() + RandomPredict()));
    EXPECT_TRUE(ExpectSameAsWhole<inference::ModelInferRequest>(RandomInfer() + RandomInfer()));
  }
}

TEST_F(WireMessageTest, DamagedMessageFailsAsAWholeOneDoes) {
  const google::protobuf::LogSilencer about_utf8;
  int valid = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string bytes = RandomPredict();
    // The damage lands on the tags and lengths at the start of the second message.
    const size_t place = bytes.size() + random_() % 32;
    bytes += RandomPredict();
    if (place >= bytes.size()) continue;
    if (trial % 3 == 0) {
      bytes.resize(place);
    } else {
      bytes[place] = static_cast<char>(random_());
    }
    valid += int{ExpectSameAsWhole<v1::PredictRequest>(bytes)};
  }
  EXPECT_THAT(valid, testing::AllOf(testing::Gt(20), testing::Lt(500)));
}

TEST_F(WireMessageTest, EndlessVarintIsMalformed) {
  EXPECT_FALSE(ExpectSameAsWhole<v1::PredictRequest>(std::string(100'000, '\x80')));
}

TEST_F(WireMessageTest, TensorsAreNotCopiedByParsing) {
  v1::PredictRequest message;
  v1::Input& input = *message.add_inputs();
  for (int i = 0; i < 3; ++i) input.add_sequences()->set_data(std::string(30'000, 'x'));
  WireMessage wire = Receive(message.SerializeAsString(), message);
  EXPECT_TRUE(wire.fields().empty());
  std::vector<const void*> received;
  for (const WireMessage::Cut& cut : wire.cuts()) {
    if (!cut.contents.empty()) received.push_back(cut.contents.data());
  }

  v1::PredictRequest parsed;
  Must(Parse(std::move(wire), parsed));
  std::vector<const void*> held;
  for (const v1::Sequence& sequence : parsed.inputs(0).sequences()) {
    held.push_back(sequence.data().data());
  }
  EXPECT_EQ(held.size(), 3);
  EXPECT_EQ(held, received);
}

}  // namespace
}  // namespace ragtime

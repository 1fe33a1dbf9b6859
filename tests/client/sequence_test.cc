// The C++ client's sequences, against real server processes.

#include "client/sequence.h"

#include <gmock/gmock.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "client/address.h"
#include "google/protobuf/text_format.h"
#include "ragtime/onnx/model.pb.h"
#include "tests/client/server_process.h"
#include "tests/status.h"

namespace ragtime::client {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

// y[t] is the sum of x up to step t + 1, so each step comes a chunk late, and the end adds one.
constexpr const char* kLookingAhead = R"(
  opset_import { version: 21 }
  graph {
    input { name: "x" type { tensor_type { elem_type: 1 shape {
      dim { dim_param: "batch" } dim { dim_param: "time" } } } } }
    initializer { name: "axis" data_type: 7 int64_data: 1 }
    initializer { name: "pads" data_type: 7 dims: 4 int64_data: [0, -1, 0, 1] }
    node { op_type: "CumSum" input: ["x", "axis"] output: "sums" }
    node { op_type: "Pad" input: ["sums", "pads"] output: "y" }
    output { name: "y" } output { name: "sums" }
  })";

class SequenceTest : public testing::Test {
 protected:
  SequenceTest() {
    onnx::ModelProto model;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(kLookingAhead, &model));
    std::ofstream(path_, std::ios::binary) << model.SerializeAsString();
  }
  ~SequenceTest() override { std::filesystem::remove(path_); }

  std::string Arguments() const { return "'m=" + path_ + "' --set=m.stream=true"; }

  static Request ChunkOf(const Sequence& sequence, const std::vector<float>& values) {
    return sequence.NewChunk().Add("x", values).Want("y");
  }
  static std::vector<float> StepsOf(const absl::StatusOr<Prediction>& answer) {
    const Prediction prediction = Must(answer);
    EXPECT_EQ(prediction.outputs().size(), 1);
    return Must(prediction.Find("y")->Unpadded<float>(0));
  }

  const std::string path_ = testing::TempDir() + "ahead" + std::to_string(getpid()) + ".onnx";
};

TEST_F(SequenceTest, SendsChunksAndFlushesWhenClosed) {
  const ServerProcess server(Arguments());
  Sequence sequence(Client(server.address()), "m");
  EXPECT_THAT(StepsOf(sequence.Send(ChunkOf(sequence, {1}))), ElementsAre());
  EXPECT_THAT(sequence.Send(sequence.NewChunk().Add("x", std::vector<int32_t>{1})),
              Fails(StatusCode::kInvalidArgument, "got INT32"));
  EXPECT_THAT(sequence.Send(Request("other")), Fails(StatusCode::kInvalidArgument, "another"));
  EXPECT_THAT(StepsOf(sequence.Send(ChunkOf(sequence, {2, 3}))), ElementsAre(3, 6));
  EXPECT_THAT(StepsOf(sequence.Close()), ElementsAre(0));
  EXPECT_THAT(sequence.Send(ChunkOf(sequence, {1})),
              Fails(StatusCode::kFailedPrecondition, "has ended"));
  EXPECT_TRUE(Must(sequence.Close()).outputs().empty());
}

TEST_F(SequenceTest, EndsWithItsLastChunkOrWhenDestroyed) {
  const ServerProcess server(Arguments());
  const Client client(server.address());
  const auto is_open = [&](const std::string& id) {
    return client.Predict(Request("m").Add("x", std::vector<float>{1}).SetChunk(id, 3)).ok();
  };
  {
    Sequence sequence(client, "m", "", "\xC3\xA4 b");
    Must(sequence.Send(ChunkOf(sequence, {1})));
  }
  EXPECT_FALSE(is_open("\xC3\xA4 b"));

  Sequence ended(client, "m"), open(client, "m");
  Must(ended.Send(ChunkOf(ended, {1})));
  EXPECT_THAT(StepsOf(ended.SendLast(ChunkOf(ended, {2}))), ElementsAre(3, 0));
  for (int i = 0; i < 2; ++i) Must(open.Send(ChunkOf(open, {1})));
  EXPECT_FALSE(is_open(ended.id()));
  EXPECT_TRUE(is_open(open.id()));
}

TEST_F(SequenceTest, StaysOnOneReplicaAndPassesOverOneThatHasGone) {
  const ServerProcess first(Arguments()), second(Arguments());
  const std::string gone = ServerProcess(Arguments()).address();
  const Client client("ipv4:" + first.address() + "," + gone + "," + second.address(),
                      {.balance = true});
  std::deque<Sequence> sequences;
  for (int i = 0; i < 40; ++i) {
    Sequence& sequence = sequences.emplace_back(client, "m");
    Must(sequence.Send(ChunkOf(sequence, {1})));
  }
  int on_first = 0;
  for (Sequence& sequence : sequences) {
    EXPECT_THAT(StepsOf(sequence.Send(ChunkOf(sequence, {1}))), ElementsAre(2));
    const Request repeated = ChunkOf(sequence, {1}).SetChunk(sequence.id(), 2);
    on_first += Client(first.address()).Predict(repeated).ok() ? 1 : 0;
  }
  EXPECT_GT(on_first, 0);
  EXPECT_LT(on_first, 40);
}

TEST(FindServersTest, ReadsEachFormOfAddress) {
  EXPECT_THAT(Must(FindServers("ipv6:[::1]:1,[::2]:2")).addresses,
              ElementsAre("[::1]:1", "[::2]:2"));
  EXPECT_THAT(Must(FindServers("dns:///[::1]:8001")).addresses, ElementsAre("[::1]:8001"));
  const Servers named = Must(FindServers("localhost:8001"));
  EXPECT_THAT(named.addresses, testing::Contains("127.0.0.1:8001"));
  EXPECT_EQ(named.authority, "localhost:8001");
  EXPECT_THAT(FindServers("dns://127.0.0.1:53/name:8001"),
              Fails(StatusCode::kInvalidArgument, "DNS server"));
}

}  // namespace
}  // namespace ragtime::client

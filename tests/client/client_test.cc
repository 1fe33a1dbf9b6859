// The C++ client, against a real server process and the model that ships in examples/.

#include "client/client.h"

#include <gmock/gmock.h>

#include <future>

#include "client/address.h"
#include "tests/client/server_process.h"
#include "tests/status.h"

namespace ragtime::client {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

std::vector<int64_t> Bytes(std::string_view text) { return {text.begin(), text.end()}; }

class ClientTest : public testing::Test {
 protected:
  ServerProcess server_{"'" RAGTIME_MODEL "'"};
  const Client client_{server_.address()};
};

TEST_F(ClientTest, GetsValuesMaskAndLengths) {
  const Prediction prediction = Must(client_.Predict(
      Request("spaces").Add("text", Bytes("itis")).Add("text", Bytes("if")).Want("", -1)));
  EXPECT_EQ(prediction.Find("other"), nullptr);
  const Output& output = *prediction.Find("space_before");
  EXPECT_THAT(output.shape(), ElementsAre(2, 4));
  EXPECT_THAT(output.Lengths(), ElementsAre(4, 2));
  EXPECT_THAT(output.mask(), ElementsAre(1, 1, 1, 1, 1, 1, 0, 0));
  const auto no = testing::FloatNear(0, 0.5F);
  const auto yes = testing::FloatNear(1, 0.5F);
  EXPECT_THAT(Must(output.Values<float>()), ElementsAre(no, no, yes, no, no, no, -1, -1));
  EXPECT_THAT(output.Values<double>(), Fails(StatusCode::kInvalidArgument, "FP32"));
}

TEST_F(ClientTest, AsksForAReduction) {
  const Prediction prediction = Must(client_.Predict(
      Request("spaces").Add("", Bytes("itis")).Add("", Bytes("thefile")).Reduce("", v1::ARGMAX)));
  EXPECT_THAT(Must(prediction.Find("space_before")->Values<int64_t>()), ElementsAre(2, 3));
  EXPECT_THAT(Must(prediction.Find("space_before.score")->Values<float>()),
              testing::Each(testing::Gt(0.5)));
}

TEST_F(ClientTest, SendsSparseSequencesAndAsksForNonzeros) {
  const Prediction dense =
      Must(client_.Predict(Request("spaces").Add("", std::vector<int64_t>{105, 0, 116})));
  const Prediction sparse =
      Must(client_.Predict(Request("spaces")
                               .AddSparse("", std::vector<int64_t>{100, 105, 16}, {2, 0, 2}, {3})
                               .WantNonzeros("")));
  EXPECT_EQ(sparse.outputs()[0].message().data(), dense.outputs()[0].message().data());
  EXPECT_THAT(Must(sparse.Find("space_before.indices")->Values<int64_t>()), ElementsAre(0, 1, 2));
}

// This tagger gathers its letters into windows before it embeds them.
TEST_F(ClientTest, LearnsWhyThereIsNoGradient) {
  Request request("spaces");
  request.Add("", Bytes("itis")).WantGradient().add_elements()->add_indices(-1);
  EXPECT_THAT(client_.Predict(request),
              Fails(StatusCode::kInvalidArgument, "with respect to \"text\": it holds"));
}

TEST_F(ClientTest, LearnsWhyAModelDoesNotGenerate) {
  v1::GenerateRequest request;
  request.set_model("spaces");
  request.set_text("itis");
  EXPECT_THAT(client_.Generate(request), Fails(StatusCode::kFailedPrecondition, "past_key_values"));
}

TEST_F(ClientTest, CallsBack) {
  Request request("spaces");
  request.Add("", Bytes("word"));
  std::promise<absl::StatusOr<Prediction>> answer;
  client_.Predict(request,
                  [&](absl::StatusOr<Prediction> got) { answer.set_value(std::move(got)); });
  EXPECT_THAT(Must(answer.get_future().get()).outputs()[0].shape(), ElementsAre(1, 4));
}

TEST_F(ClientTest, AsksAboutTheServer) {
  EXPECT_TRUE(Must(client_.Live()));
  EXPECT_TRUE(Must(client_.Ready()));
  EXPECT_EQ(Must(client_.ListModels()).models(0).name(), "spaces");
  EXPECT_THAT(Client(server_.address(), {.token_file = "/absent"}).Ready(),
              Fails(StatusCode::kInvalidArgument, "No such file"));
}

TEST_F(ClientTest, DescribesAndReportsErrors) {
  EXPECT_EQ(Must(client_.Describe("spaces")).inputs(0).datatype(), "INT64");
  EXPECT_THAT(client_.Describe("other"), Fails(StatusCode::kNotFound, "other"));
  EXPECT_THAT(client_.Predict(Request("spaces").Add("text", std::vector<int64_t>{256})),
              Fails(StatusCode::kInvalidArgument, "sequence 0"));
  EXPECT_THAT(client_.Predict(Request("spaces").Add("", Bytes("a")).Add("", std::vector{1.0F})),
              Fails(StatusCode::kInvalidArgument, "FP32"));
}

TEST_F(ClientTest, RefusesEmptyNamesOfCredentials) {
  for (const auto file :
       {&Options::ca_cert, &Options::client_cert, &Options::client_key, &Options::token_file}) {
    Options options;
    options.*file = "";
    EXPECT_THAT(Client(server_.address(), options).Ready(),
                Fails(StatusCode::kInvalidArgument, "is empty"));
  }
}

TEST(AddressTest, KnowsThisMachine) {
  for (const char* address :
       {"127.9.0.1:1", "0.0.0.0:1", "[::1]:1", "::1", "[::]:1", "[::ffff:127.0.0.1]:1", "LocalHost",
        "a.localhost.:1", "ipv6:[::1]:1", "dns:localhost:1", "unix:/a/b"}) {
    EXPECT_TRUE(IsLocal(address)) << address;
  }
  for (const char* address : {"128.0.0.1:1", "127.0.0.1.invalid:1", "notlocalhost:1", "[::2]:1",
                              "dns://127.0.0.1/a.invalid:1"}) {
    EXPECT_FALSE(IsLocal(address)) << address;
  }
}

TEST(OutputTest, UnpaddedHasOnlyTheStepsThatTheMaskKeeps) {
  // Two sequences of 2 by 3 and 1 by 2, with their steps last, in a reply that is 4 steps wide.
  v1::Output message;
  message.set_datatype("UINT8");
  message.set_data("abc.def.gh......");
  message.set_sequence_axis(2);
  const auto fill = [](auto* field, std::vector<int64_t> sizes) {
    field->Add(sizes.begin(), sizes.end());
  };
  fill(message.mutable_shape(), {2, 2, 4});
  fill(message.add_sequence_shapes()->mutable_sizes(), {2, 3});
  fill(message.add_sequence_shapes()->mutable_sizes(), {1, 2});
  EXPECT_THAT(Output(message).Lengths(), ElementsAre(3, 2));
  EXPECT_EQ(Output(message).UnpaddedBytes(0), "abcdef");

  message.set_mask(std::string{1, 0, 1, 0, 0, 1, 0, 0});
  const Output output(message);
  EXPECT_THAT(output.Lengths(), ElementsAre(2, 1));
  EXPECT_THAT(output.UnpaddedShape(0), ElementsAre(2, 2));
  EXPECT_THAT(Must(output.Unpadded<uint8_t>(0)), ElementsAre('a', 'c', 'd', 'f'));
  EXPECT_THAT(Must(output.Unpadded<uint8_t>(1)), ElementsAre('h'));
  EXPECT_THAT(output.Unpadded<float>(0), Fails(StatusCode::kInvalidArgument, "UINT8"));
}

}  // namespace
}  // namespace ragtime::client

// The C++ client's strings, against a real server process.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "client/client.h"
#include "ragtime/onnx/model.pb.h"
#include "tests/client/server_process.h"
#include "tests/status.h"

namespace ragtime::client {
namespace {

using testing::ElementsAre;

constexpr const char* kDoubling = R"(
  opset_import { version: 21 }
  graph {
    input { name: "x" type { tensor_type { elem_type: 8 shape {
      dim { dim_param: "batch" } dim { dim_param: "time" } } } } }
    node { op_type: "StringConcat" input: ["x", "x"] output: "y" }
    output { name: "y" }
  })";

TEST(StringsTest, ComeBackPaddedAndUnpadded) {
  onnx::ModelProto model;
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(kDoubling, &model));
  const std::string path = testing::TempDir() + "doubling" + std::to_string(getpid()) + ".onnx";
  std::ofstream(path, std::ios::binary) << model.SerializeAsString();
  const ServerProcess server("'m=" + path + "'");
  std::filesystem::remove(path);

  const Prediction prediction =
      Must(Client(server.address())
               .Predict(Request("m").AddStrings("x", {"a", "", "\xff"}).AddStrings("x", {"bc"})));
  const Output& y = *prediction.Find("y");
  EXPECT_THAT(Must(y.Strings()), ElementsAre("aa", "", "\xff\xff", "bcbc", "", ""));
  EXPECT_THAT(Must(y.UnpaddedStrings(1)), ElementsAre("bcbc"));
  EXPECT_THAT(y.Values<float>(), Fails(absl::StatusCode::kInvalidArgument, "BYTES"));
}

}  // namespace
}  // namespace ragtime::client

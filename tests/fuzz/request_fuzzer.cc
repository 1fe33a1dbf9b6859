// Any bytes as a request, from its message to its reply. The first byte chooses the call.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <future>

#include "server/api/generate.h"
#include "server/api/model_infer.h"
#include "server/api/predict.h"
#include "server/core/inference_call.h"
#include "server/core/parsing.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/served.h"

namespace ragtime::fuzz {
namespace {

std::unique_ptr<Codec> CodecFor(uint8_t call) {
  if (call % 4 == 0) return std::make_unique<PredictCodec>();
  if (call % 4 == 1) return std::make_unique<ModelInferCodec>();
  if (call % 4 == 2) return std::make_unique<StreamInferCodec>();
  return std::make_unique<GenerateCodec>();
}

class Answer : public ReplySink {
 public:
  void Stream(Reply /*part*/) override {}
  void Write(Reply written) override { reply = std::move(written); }
  void Finish(const absl::Status& status) override { finished.set_value(status); }

  std::optional<Reply> reply;
  std::promise<absl::Status> finished;
};

// Serialises with the keys of maps sorted. Unlike a comparison of fields, this can match a NaN.
std::string InOrder(const google::protobuf::Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&output);
  }
  return bytes;
}

// The message arrives in two pieces, and has its large fields cut out on the way.
void CheckAgainstProtobuf(const google::protobuf::Descriptor& type, std::string_view bytes) {
  using google::protobuf::Message;
  const Message& empty =
      *google::protobuf::MessageFactory::generated_factory()->GetPrototype(&type);
  const std::unique_ptr<Message> ours(empty.New()), theirs(empty.New());
  WireMessage wire(std::ssize(bytes), &type);
  wire.Append(bytes.substr(0, bytes.size() / 3));
  wire.Append(bytes.substr(bytes.size() / 3));
  if (!ParsedSize(wire, type, 1 << 30).ok() || !Parse(std::move(wire), *ours).ok()) return;
  Expect(theirs->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
         "what the server parses, protobuf parses");
  Expect(InOrder(*ours) == InOrder(*theirs), "the server reads what protobuf reads");
}

void CheckRequest(uint8_t call, std::string_view bytes) {
  static ServerState& state = StartServer();
  Expect(state.admission.requests() == 0, "every request leaves the server empty");
  const auto answer = std::make_shared<Answer>();
  std::future<absl::Status> finished = answer->finished.get_future();
  const auto request =
      std::make_shared<InferenceCall>(state, CodecFor(call), InferenceCall::Caller(), answer);
  CheckAgainstProtobuf(*request->message_type(), bytes);
  const auto read = [&] {
    WireMessage message(std::ssize(bytes), request->message_type());
    message.Append(bytes);
    request->Start(std::move(message), /*is_compressed=*/false);
  };
  if (request->Announce(std::ssize(bytes), read)) read();

  const absl::Status status = finished.get();
  std::optional<Reply> reply = std::exchange(answer->reply, {});
  ExpectReason(status);
  Expect(reply.has_value() == (status.ok() || call % 4 == 2), "a reply comes if one should");
  if (!reply) return;
  Expect(reply->size() < 2 * kLimits.reply_bytes, "a reply keeps to its limit");
  reply->Flatten();
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) ragtime::fuzz::CheckRequest(data[0], ragtime::fuzz::Text(data + 1, size - 1));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (size < 2) return LLVMFuzzerMutate(data, size, max_size);
  return 1 + ragtime::fuzz::MutateEncoded(*ragtime::fuzz::CodecFor(data[0])->message(), data + 1,
                                          size - 1, max_size - 1, seed,
                                          ragtime::fuzz::Words("request"));
}

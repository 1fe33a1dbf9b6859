// Any bytes as a request, from its message to its reply. The first byte chooses the call.

#include <future>

#include "server/api/model_infer.h"
#include "server/api/predict.h"
#include "server/core/inference_call.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/served.h"

namespace ragtime::fuzz {
namespace {

std::unique_ptr<Codec> CodecFor(uint8_t call) {
  if (call % 3 == 0) return std::make_unique<PredictCodec>();
  if (call % 3 == 1) return std::make_unique<ModelInferCodec>();
  return std::make_unique<StreamInferCodec>();
}

class Answer : public ReplySink {
 public:
  void Write(Reply written) override { reply = std::move(written); }
  void Finish(const absl::Status& status) override { finished.set_value(status); }

  std::optional<Reply> reply;
  std::promise<absl::Status> finished;
};

void CheckRequest(uint8_t call, std::string_view bytes) {
  static ServerState& state = StartServer();
  Expect(state.admission.requests() == 0, "every request leaves the server empty");
  const auto answer = std::make_shared<Answer>();
  std::future<absl::Status> finished = answer->finished.get_future();
  const auto request =
      std::make_shared<InferenceCall>(state, CodecFor(call), InferenceCall::Caller(), answer);
  request->Announce(std::ssize(bytes),
                    [&] { request->Start(std::string(bytes), /*is_compressed=*/false); });

  const absl::Status status = finished.get();
  std::optional<Reply> reply = std::exchange(answer->reply, {});
  ExpectReason(status);
  Expect(reply.has_value() == (status.ok() || call % 3 == 2), "a reply comes if one should");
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
  return 1 + ragtime::fuzz::MutateEncoded(ragtime::fuzz::CodecFor(data[0])->message(), data + 1,
                                          size - 1, max_size - 1, seed,
                                          ragtime::fuzz::Words("request"));
}

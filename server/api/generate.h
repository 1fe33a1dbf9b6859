#ifndef RAGTIME_SERVER_API_GENERATE_H_
#define RAGTIME_SERVER_API_GENERATE_H_

#include "ragtime/v1/inference.pb.h"
#include "server/generation/codec.h"

namespace ragtime {

// Serves the RPC Generate. Each step's event is a message, and the last has the usage too.
class GenerateCodec final : public GenerationCodec {
 public:
  Message* message() override { return &message_; }
  absl::Status Parse(WireMessage wire) override;
  const std::string& model() const override { return message_.model(); }
  absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const override {
    return repository.Find(model(), message_.version());
  }
  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;
  std::string Take(const Servable& servable, const ChoiceEvent& event) override;
  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& limits,
                               Results results) const override;

 private:
  absl::Status ReadPrompt();

  v1::GenerateRequest message_;
  v1::GenerateResponse last_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_GENERATE_H_

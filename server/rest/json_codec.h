#ifndef RAGTIME_SERVER_REST_JSON_CODEC_H_
#define RAGTIME_SERVER_REST_JSON_CODEC_H_

#include <optional>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "engine/json/reader.h"
#include "server/core/codec.h"
#include "server/core/parsing.h"
#include "server/http/message.h"

namespace ragtime {

// Makes a codec read the JSON body of an HTTP request, in place of a protobuf message.
template <typename Base>
class JsonCodec : public Base {
 public:
  explicit JsonCodec(HttpRequest request) : http_(std::move(request)) {}

  Codec::Message* message() final { return nullptr; }

  absl::StatusOr<int64_t> ParsedSize(const WireMessage& wire, int64_t limit) final {
    const int64_t json_bytes = http_.json_bytes.value_or(wire.size());
    if (json_bytes > wire.size()) {
      return Invalid("Inference-Header-Content-Length is {}, but the body has only {} bytes",
                     json_bytes, wire.size());
    }
    RAGTIME_ASSIGN_OR_RETURN(parsed_bytes_,
                             JsonDocument::ParsedSize(wire.fields().substr(0, json_bytes)));
    parsed_bytes_ = parsed_bytes_ * CountCopies() + wire.size() - json_bytes;
    RAGTIME_RETURN_IF_ERROR(CheckParsedSize(parsed_bytes_, limit));
    return parsed_bytes_;
  }

  absl::Status Parse(WireMessage wire) final {
    const std::string_view json = wire.fields().substr(0, http_.json_bytes.value_or(wire.size()));
    RAGTIME_ASSIGN_OR_RETURN(const JsonDocument document, JsonDocument::Parse(json));
    if (!document.root().is_object()) document.root().Expected("an object");
    std::string_view binary = wire.fields().substr(json.size());
    Read(document, binary);
    RAGTIME_RETURN_IF_ERROR(document.status());
    if (binary.empty()) return absl::OkStatus();
    return Invalid("the body ends with {} bytes that belong to no input", binary.size());
  }

  bool ReadsResults() const final { return true; }

 protected:
  // Notes any error in the document. It takes the tensors that follow the JSON out of `binary`.
  virtual void Read(const JsonDocument& document, std::string_view& binary) = 0;

  // The document, and what Read makes of it, take at most this many times the document's memory.
  virtual int CountCopies() const { return 2; }

  // Returns the model that the body names, or else the one that the query does.
  std::string ModelIn(JsonValue body) const { return body["model"].StringOr(http_.model); }

  const HttpRequest http_;
  int64_t parsed_bytes_ = 0;
};

// Returns a route that runs a model, with a codec of this type.
template <typename RouteCodec>
HttpRoute InferenceRoute(std::string pattern, HttpApi api) {
  return {"POST",
          std::move(pattern),
          HttpRoute::Kind::kInference,
          api,
          nullptr,
          nullptr,
          [](const HttpRequest& request) { return std::make_unique<RouteCodec>(request); }};
}

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_JSON_CODEC_H_

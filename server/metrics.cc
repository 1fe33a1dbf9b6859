#include "server/metrics.h"

#include <prometheus/text_serializer.h>

namespace ragtime {

Metrics::Metrics()
    : requests_(prometheus::BuildCounter()
                    .Name("ragtime_requests_total")
                    .Help("Predict and ModelInfer calls that were answered, by gRPC status.")
                    .Register(registry_)) {}

void Metrics::CountRequest(const std::string& model, const std::string& version,
                           absl::StatusCode outcome) {
  requests_
      .Add({{"model", model}, {"version", version}, {"outcome", absl::StatusCodeToString(outcome)}})
      .Increment();
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace ragtime

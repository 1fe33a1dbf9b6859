#ifndef SERVER_METRICS_H_
#define SERVER_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/registry.h>

#include <string>

#include "absl/status/status.h"

namespace ragtime {

// Thread-safe.
class Metrics {
 public:
  Metrics();

  // The labels are empty if the request never got as far as a known model, so that requests cannot
  // make up new series.
  void CountRequest(const std::string& model, const std::string& version, absl::StatusCode outcome);

  // In Prometheus' text format.
  std::string Text() const;

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_;
};

}  // namespace ragtime

#endif  // SERVER_METRICS_H_

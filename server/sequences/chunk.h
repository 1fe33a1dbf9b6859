// What a request says about the sequence that it is a chunk of, and whether that suits its model.

#ifndef RAGTIME_SERVER_SEQUENCES_CHUNK_H_
#define RAGTIME_SERVER_SEQUENCES_CHUNK_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "engine/scheduler/job.h"
#include "server/repository/repository.h"

namespace ragtime {

struct Chunk {
  // Fails if these fields contradict each other.
  absl::Status Check() const;
  // Fails if the model needs an id that is missing, or has no use for one that is given.
  absl::Status CheckSuits(const Servable& servable) const;
  // Fails if the decoded request cannot be one chunk. `inferences` counts its batch.
  absl::Status CheckRequest(const Request& request, int64_t inferences) const;

  // Whether the request brings nothing, and only ends its sequence.
  bool OnlyEnds(const Signature& signature) const;

  std::string id;  // It is empty if the request is no chunk. A number is written in decimal.
  std::string version;
  bool starts = false;
  bool ends = false;
  uint64_t number = 0;  // It counts from 1, and is 0 if the caller does not count.
  bool has_inputs = true;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SEQUENCES_CHUNK_H_

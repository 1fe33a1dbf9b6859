#ifndef RAGTIME_BENCH_NATIVE_LIVE_H_
#define RAGTIME_BENCH_NATIVE_LIVE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace ragtime::bench {

// Live audio streams for Silero VAD, which is served as "vad". Each has a chunk ready every 32 ms.
struct LiveStreams {
  // Returns the members of a JSON object: the percentiles of the time from when a chunk is ready
  // until its answer has come, and the first stream's probabilities. A stream has one chunk in
  // flight, so a late answer delays its next chunk, and that delay counts.
  absl::StatusOr<std::string> Run() const;

  std::vector<client::Client> servers;  // The streams are dealt out to them.
  std::vector<float> recording;         // Each stream starts elsewhere in it.
  int streams;
  int chunks;               // Of each stream.
  bool client_holds_state;  // Otherwise each stream is an open sequence.
};

}  // namespace ragtime::bench

#endif  // RAGTIME_BENCH_NATIVE_LIVE_H_

// A sequence that is sent in chunks, and whose state the server holds.
//
//   ragtime::client::Sequence sequence(client, "tagger");
//   for (const std::vector<int64_t>& ids : chunks) {
//     absl::StatusOr<ragtime::client::Prediction> steps =
//         sequence.Send(sequence.NewChunk().Add("ids", ids));
//   }
//   absl::StatusOr<ragtime::client::Prediction> last_steps = sequence.Close();

#ifndef RAGTIME_CLIENT_SEQUENCE_H_
#define RAGTIME_CLIENT_SEQUENCE_H_

#include <string>
#include <vector>

#include "client/client.h"

namespace ragtime::client {

// Only one thread may use a sequence at a time. If its client balances calls, the sequence stays on
// the server that takes its first chunk.
class Sequence {
 public:
  // The sequence starts on the server with its first chunk. An empty id becomes a random number.
  Sequence(Client client, std::string model, std::string version = "", std::string id = "");
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  // Closes the sequence if it is open.
  ~Sequence();

  const std::string& id() const { return id_; }

  // Returns an empty request for the sequence's model.
  Request NewChunk() const { return Request(model_, version_); }

  // Sends the next chunk, which has one entry for each input. If this fails, the chunk does not
  // count, and it or another can be sent in its place.
  absl::StatusOr<Prediction> Send(Request chunk) { return Send(std::move(chunk), false); }
  // Does the same, and ends the sequence.
  absl::StatusOr<Prediction> SendLast(Request chunk) { return Send(std::move(chunk), true); }
  // Ends the sequence with no more input. It returns the steps that a streamed model has held back,
  // for the outputs that the last chunk asked for. Any other model returns no outputs, and so does
  // a sequence that is not open.
  absl::StatusOr<Prediction> Close();

 private:
  absl::StatusOr<Prediction> Send(Request chunk, bool is_last);

  const Client client_;
  const std::string model_;
  const std::string version_;
  std::string id_;
  // The sequence is on the last of these. Until it has started, the others are there to fall back
  // on.
  std::vector<Client> servers_;
  Request closing_;
  uint64_t chunks_ = 0;
  bool has_ended_ = false;
};

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_SEQUENCE_H_

#ifndef RAGTIME_SERVER_CORE_INFERENCE_CALL_H_
#define RAGTIME_SERVER_CORE_INFERENCE_CALL_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "server/core/codec.h"
#include "server/core/wire_message.h"
#include "server/memory/budgets.h"
#include "server/server_state.h"

namespace ragtime {

class GenerationCall;

// Takes one request from its bytes to its reply, whatever protocol carries them. The request goes
// through stages, and reserves the memory for each before it starts on it. The class is
// thread-safe, and keeps itself alive while it works.
class InferenceCall : public std::enable_shared_from_this<InferenceCall> {
 public:
  // What the protocol knows about the request.
  struct Caller {
    Admission::Key connection = nullptr;
    Clock::time_point deadline = Clock::time_point::max();
    // A stream's next message holds up only that stream, so it can always wait for its turn.
    bool is_stream = false;
  };

  InferenceCall(ServerState& state, std::unique_ptr<Codec> codec, const Caller& caller,
                std::shared_ptr<ReplySink> sink);

  // It is null for JSON.
  const google::protobuf::Descriptor* message_type() const { return message_type_; }

  // The owner first announces the message's size. This returns true if there is room for it now.
  // Otherwise the call ends, or `read` is called once there is room, on any thread. Only then does
  // the owner read the message, and pass it to Start.
  bool Announce(int64_t bytes, std::function<void()> read);
  void Start(WireMessage message, bool is_compressed);

  // Chunks of one sequence run in the order in which they are parsed. This returns true if the
  // message has been, or the call has ended. Otherwise `then` is called at that time, on any
  // thread.
  bool WhenParsed(std::function<void()> then);
  // Whether the message has turned out to be a chunk of a sequence.
  bool is_chunk() const { return is_chunk_; }

  // Ends the call with `reason`, unless it has ended. This may be called at any time.
  void Cancel(const absl::Status& reason);

  // The reply keeps this reservation until it has left.
  const std::shared_ptr<MemoryPool::Reservation>& memory() const { return memory_; }

 private:
  using IfBusy = MemoryPool::Reservation::IfBusy;
  using Stage = absl::Status (InferenceCall::*)();

  // Each stage starts the next one, unless it fails. They are in order.
  absl::Status MeasureInflated();
  absl::Status InflateMessage();
  absl::Status MeasureParsed();
  absl::Status ParseMessage();
  absl::Status FindModel();    // A chunk waits for its turn before this stage.
  absl::Status DeriveModel();  // Only the first requests that need a derived model have this.
  absl::Status MeasureInputs();
  absl::Status Tokenize();  // Only a request with texts has this stage.
  absl::Status Generate();  // A request for generation goes from this stage to Encode.
  absl::Status Decode();
  absl::Status MeasureRound();
  absl::Status Submit();
  void OnResults(absl::StatusOr<Results> results, Clock::duration waited);
  void RetryAlone(const absl::Status& failure);
  absl::Status EndRound();  // It may lead back to MeasureRound.
  absl::Status Encode();
  void Answer(Reply reply);

  absl::Status AdmitChunk();
  // Lines the request up behind its sequence's earlier chunks. Returns whether there are none.
  bool JoinSequence(Chunk chunk);
  void MarkParsed();
  absl::StatusOr<std::shared_ptr<const Servable>> FindServable();
  absl::Status DecodeChunk();
  absl::Status ReserveForTokens(const text::TextBatch& texts);
  absl::Status ReserveForPrompts();
  void OnGenerated(const absl::Status& status, std::shared_ptr<const void> memory);
  // Moves the next stages to a decoder, if this is more than `quick` bytes of work.
  void MoveIfSlow(int64_t bytes, int64_t quick, int64_t small);
  void MoveIfTextIsLong(int64_t bytes);

  // Runs the stage once the request has this much memory.
  void ReserveFor(Stage stage, MemoryPool::Need need, int64_t spare = 0);
  IfBusy if_busy() const;
  // Runs the stage on the thread that it belongs on. RunHere ends the call if the stage fails.
  void Run(Stage stage);
  void RunHere(Stage stage);
  absl::Status cancelled();
  void Fail(const absl::Status& failure);
  void End(const absl::Status& status, std::optional<Reply> reply);

  ServerState& state_;
  const Caller caller_;
  const google::protobuf::Descriptor* const message_type_;
  const std::shared_ptr<MemoryPool::Reservation> memory_;

  // Only one stage runs at a time, so these need no lock.
  std::unique_ptr<Codec> codec_;
  std::shared_ptr<ReplySink> sink_;
  std::shared_ptr<Admission::Ticket> ticket_;
  WireMessage message_;
  int64_t inflated_bytes_ = 0;
  TaskQueue* decoder_ = nullptr;  // The stages run there, or else on whichever thread starts them.
  int64_t message_bytes_ = 0;
  int64_t decoded_bytes_ = 0;
  int64_t result_bytes_ = 0;  // This is an estimate.
  std::shared_ptr<const Servable> servable_;
  std::optional<Derivation> derivation_;
  std::shared_ptr<Profile> profile_;
  std::shared_ptr<SequenceTable::Turn> turn_;  // It is null unless the request is a chunk.
  Request request_;
  Results results_;
  std::shared_ptr<const void> generated_memory_;  // The reply keeps it.
  bool leaves_with_minibatch_ = false;            // Whether the scheduler will flush the sink.
  std::shared_ptr<TensorBudget> tensor_budget_;   // It is that of the present attempt.
  std::shared_ptr<ModelMetrics> model_metrics_;   // It is null until the model is known.
  RequestReport report_ = {};
  Clock::time_point start_ = Clock::now();

  std::atomic<bool> is_chunk_ = false;
  absl::Mutex mutex_;
  bool awaits_owner_ ABSL_GUARDED_BY(mutex_) = true;  // No stage is under way to end the call.
  absl::Status cancelled_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<Job> job_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<GenerationCall> generation_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<SequenceTable::Turn> waiting_turn_ ABSL_GUARDED_BY(mutex_);
  bool is_parsed_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> on_parsed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_INFERENCE_CALL_H_

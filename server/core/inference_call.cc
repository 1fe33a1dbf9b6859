#include "server/core/inference_call.h"

#include <spdlog/spdlog.h>

#include "base/status.h"
#include "engine/text/batch_tokenizer.h"
#include "engine/text/text_model.h"
#include "server/core/parsing.h"
#include "server/core/tensor_parsing.h"
#include "server/generation/call.h"
#include "server/repository/derived_models.h"

namespace ragtime {
namespace {

constexpr int64_t kBytesPerCall = 2 << 10;  // For this object, its codec and its job.
constexpr int64_t kBytesPerTensor = 256;  // For its shape and its buffer, apart from the elements.

// A message of this size arrives without being asked for, and takes no time to decode.
constexpr int64_t kTinyBytes = 64 << 10;
// Nor does a message up to this size take long, if all but a tiny part of it is raw tensors.
constexpr int64_t kQuickBytes = 1 << 20;
// Tokenizing takes far longer for each byte than decoding does.
constexpr int64_t kQuickTextBytes = 2 << 10;
constexpr int64_t kSmallTextBytes = 128 << 10;

int64_t CountBytes(const Results& results) {
  int64_t bytes = 0;
  for (const std::vector<Tensor>& output : results) {
    for (const Tensor& result : output) bytes += result.byte_size();
  }
  return bytes;
}

}  // namespace

InferenceCall::InferenceCall(ServerState& state, std::unique_ptr<Codec> codec, const Caller& caller,
                             std::shared_ptr<ReplySink> sink)
    : state_(state),
      caller_(caller),
      message_type_(codec->message() != nullptr ? codec->message()->GetDescriptor() : nullptr),
      memory_(std::make_shared<MemoryPool::Reservation>(state.memory)),
      codec_(std::move(codec)),
      sink_(std::move(sink)),
      ticket_(std::make_shared<Admission::Ticket>(state.admission, caller.connection)) {}

bool InferenceCall::Announce(int64_t bytes, std::function<void()> read) {
  absl::Status status = CheckMessageSize(bytes, state_.limits.request_bytes);
  // A stream's message is read even then, so that its reply can say which request was refused.
  if (status.ok() && !caller_.is_stream) status = ticket_->CheckAnyModel();
  if (!status.ok()) {
    Cancel(status);
    return false;
  }

  // Parsing may copy the message, so it will need room twice.
  int64_t need = kBytesPerCall + 2 * bytes;
  // A message may be slow to arrive. Those that are on their way must not take the last of the
  // small requests' bytes, so they then line up with the large ones.
  if (bytes > kTinyBytes && !state_.admission.HasBytes())
    need = std::max(need, MemoryPool::kSmallBytes + 1);
  if (memory_->TryInTurn({need}, /*spare=*/0)) return true;
  memory_->Await({need}, /*spare=*/0, if_busy(),
                 [self = shared_from_this(), read = std::move(read)](const absl::Status& room) {
                   if (!room.ok()) return self->Cancel(room);
                   read();
                 });
  return false;
}

// A request that has run once is never refused for the length of the line.
InferenceCall::IfBusy InferenceCall::if_busy() const {
  const bool is_unparsed_in_stream = caller_.is_stream && servable_ == nullptr;
  return is_unparsed_in_stream || request_.runs_alone ? IfBusy::kWait : IfBusy::kRefuse;
}

void InferenceCall::Start(WireMessage message, bool is_compressed) {
  {
    const absl::MutexLock lock(&mutex_);
    if (!std::exchange(awaits_owner_, false)) return;
  }
  start_ = Clock::now();
  message_ = std::move(message);
  if (message_.size() > MemoryPool::kSmallBytes) {
    decoder_ = &state_.large_decoders;
  } else if (message_.size() > kQuickBytes || std::ssize(message_.fields()) > kTinyBytes ||
             is_compressed) {
    decoder_ = &state_.small_decoders;
  }
  Run(is_compressed ? &InferenceCall::MeasureInflated : &InferenceCall::MeasureParsed);
}

bool InferenceCall::WhenParsed(std::function<void()> then) {
  const absl::MutexLock lock(&mutex_);
  if (!is_parsed_) on_parsed_ = std::move(then);
  return is_parsed_;
}

void InferenceCall::MarkParsed() {
  absl::ReleasableMutexLock lock(&mutex_);
  is_parsed_ = true;
  const std::function<void()> then = std::exchange(on_parsed_, nullptr);
  lock.Release();
  if (then) then();
}

void InferenceCall::Cancel(const absl::Status& reason) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (!cancelled_.ok()) return;
  cancelled_ = reason;
  const bool ends_here = std::exchange(awaits_owner_, false);
  const std::shared_ptr<Job> job = job_.lock();
  const std::shared_ptr<GenerationCall> generation = generation_.lock();
  const std::shared_ptr<SequenceTable::Turn> turn = waiting_turn_.lock();
  lock.Release();
  if (turn != nullptr) turn->StopWaiting();
  memory_->Cancel(reason);
  if (job != nullptr) state_.scheduler.Cancel(*job, reason);
  if (generation != nullptr) generation->Cancel(reason);
  if (ends_here) Fail(reason);
}

void InferenceCall::ReserveFor(Stage stage, MemoryPool::Need need, int64_t spare) {
  if (memory_->TryInTurn(need, spare)) return Run(stage);
  memory_->Await(need, spare, if_busy(),
                 [self = shared_from_this(), stage](const absl::Status& room) {
                   if (!room.ok()) return self->Fail(room);
                   self->Run(stage);
                 });
}

void InferenceCall::Run(Stage stage) {
  if (decoder_ == nullptr || decoder_->IsCurrent()) return RunHere(stage);
  decoder_->Add(std::bind_front(&InferenceCall::RunHere, shared_from_this(), stage));
}

void InferenceCall::RunHere(Stage stage) {
  absl::Status status = cancelled();
  if (status.ok()) status = std::invoke(stage, *this);
  if (!status.ok()) Fail(status);
}

absl::Status InferenceCall::cancelled() {
  const absl::MutexLock lock(&mutex_);
  return cancelled_;
}

absl::Status InferenceCall::MeasureInflated() {
  if (decoder_ == &state_.small_decoders &&
      !InflatedSize(message_.fields(), MemoryPool::kSmallBytes).ok()) {
    decoder_ = &state_.large_decoders;
    Run(&InferenceCall::MeasureInflated);
    return absl::OkStatus();
  }
  RAGTIME_ASSIGN_OR_RETURN(inflated_bytes_,
                           InflatedSize(message_.fields(), state_.limits.request_bytes));
  const int64_t bytes = inflated_bytes_ + std::max(inflated_bytes_, message_.size());
  ReserveFor(&InferenceCall::InflateMessage, {kBytesPerCall + bytes});
  return absl::OkStatus();
}

absl::Status InferenceCall::InflateMessage() {
  message_ = Inflate(std::exchange(message_, {}).fields(), inflated_bytes_, message_type_);
  return MeasureParsed();
}

absl::Status InferenceCall::MeasureParsed() {
  RAGTIME_ASSIGN_OR_RETURN(const int64_t parsed_bytes,
                           codec_->ParsedSize(message_, state_.limits.request_memory));
  decoded_bytes_ = kBytesPerCall + parsed_bytes;
  ReserveFor(&InferenceCall::ParseMessage, {decoded_bytes_ + message_.size()});
  return absl::OkStatus();
}

absl::Status InferenceCall::ParseMessage() {
  message_bytes_ = message_.size();
  RAGTIME_RETURN_IF_ERROR(codec_->Parse(std::exchange(message_, {})));
  RAGTIME_ASSIGN_OR_RETURN(Chunk chunk, codec_->ReadChunk());
  RAGTIME_RETURN_IF_ERROR(chunk.Check());
  bool has_turn = true;
  if (!chunk.id.empty()) {
    RAGTIME_RETURN_IF_ERROR(AdmitChunk());
    has_turn = JoinSequence(std::move(chunk));
  }
  MarkParsed();
  return has_turn ? FindModel() : absl::OkStatus();
}

absl::Status InferenceCall::FindModel() {
  auto found = FindServable();
  // A model that is known, but not available, still gets the failure in its metrics.
  if (!found.ok() && model_metrics_ == nullptr && state_.repository.Knows(codec_->model())) {
    model_metrics_ = state_.metrics.For(codec_->model(), "");
  }
  RAGTIME_ASSIGN_OR_RETURN(servable_, std::move(found));
  model_metrics_ = state_.metrics.For(servable_->name, servable_->version);
  if (codec_->generation() != nullptr) return ReserveForPrompts();
  if (turn_ == nullptr) {
    RAGTIME_RETURN_IF_ERROR(Chunk().CheckSuits(*servable_));
    RAGTIME_RETURN_IF_ERROR(ticket_->Admit(servable_.get(), decoded_bytes_));
  }
  profile_ = servable_->profile;
  RAGTIME_ASSIGN_OR_RETURN(derivation_, codec_->FindDerivation(*servable_));
  if (!derivation_) return MeasureInputs();
  RAGTIME_ASSIGN_OR_RETURN(const DerivedModels::Derived derived,
                           servable_->derived->Find(*derivation_));
  if (derived.model == nullptr) {
    memory_->Park(true);  // The derived model's weights must not wait for this memory.
    state_.deriver.Add(
        std::bind_front(&InferenceCall::RunHere, shared_from_this(), &InferenceCall::DeriveModel));
    return absl::OkStatus();
  }
  codec_->UseDerived(derived.model);
  profile_ = derived.profile;
  return MeasureInputs();
}

absl::Status InferenceCall::DeriveModel() {
  RAGTIME_ASSIGN_OR_RETURN(const DerivedModels::Derived derived,
                           servable_->derived->FindOrBuild(*derivation_));
  memory_->Park(false);
  codec_->UseDerived(derived.model);
  profile_ = derived.profile;
  if (decoder_ == nullptr) decoder_ = &state_.small_decoders;
  Run(&InferenceCall::MeasureInputs);
  return absl::OkStatus();
}

absl::Status InferenceCall::MeasureInputs() {
  const text::TextBatch* texts = codec_->texts();
  const int64_t added_bytes = codec_->AddedBytes(*servable_, state_.limits);
  if (added_bytes > state_.limits.request_memory) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "once it is expanded, as to dense inputs, the request would take {} more bytes, "
                 "past the limit of {}",
                 added_bytes, state_.limits.request_memory);
  }
  decoded_bytes_ += added_bytes;
  if (texts != nullptr) return ReserveForTokens(*texts);

  MoveIfSlow(added_bytes, kQuickBytes, MemoryPool::kSmallBytes);
  // Cutting the padding off may copy the inputs. Those copies take the place of the message.
  ReserveFor(&InferenceCall::Decode, {decoded_bytes_ + message_bytes_});
  return absl::OkStatus();
}

absl::Status InferenceCall::ReserveForTokens(const text::TextBatch& texts) {
  RAGTIME_RETURN_IF_ERROR(servable_->text.status());
  RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(std::ssize(texts.inputs), state_.limits.sequences));
  const text::TextModel::Cost cost = (*servable_->text)->CostOf(texts);
  decoded_bytes_ += cost.kept_bytes;
  RAGTIME_RETURN_IF_ERROR(CheckParsedSize(decoded_bytes_, state_.limits.request_memory));
  MoveIfTextIsLong(cost.text_bytes);
  ReserveFor(&InferenceCall::Tokenize, {decoded_bytes_ + cost.scratch_bytes});
  return absl::OkStatus();
}

void InferenceCall::MoveIfSlow(int64_t bytes, int64_t quick, int64_t small) {
  if (bytes > quick && decoder_ == nullptr) decoder_ = &state_.small_decoders;
  if (bytes > small) decoder_ = &state_.large_decoders;
}

void InferenceCall::MoveIfTextIsLong(int64_t bytes) {
  MoveIfSlow(bytes, kQuickTextBytes, kSmallTextBytes);
}

absl::Status InferenceCall::Tokenize() {
  const text::TextModel& model = **servable_->text;
  RAGTIME_RETURN_IF_ERROR(text::TokenizeBatch(*model.tokenizer, model.rules, *codec_->texts(),
                                              [this] { return cancelled(); }));
  return Decode();
}

absl::Status InferenceCall::Decode() {
  if (turn_ != nullptr) {
    RAGTIME_RETURN_IF_ERROR(DecodeChunk());
  } else {
    RAGTIME_ASSIGN_OR_RETURN(request_, codec_->Decode(*servable_, state_.limits));
  }
  if (request_.model == nullptr || request_.result_count() == 0) {
    report_.decoding = Clock::now() - start_ - report_.waiting;
    return Encode();
  }
  request_.queueing.deadline = caller_.deadline;
  request_.profile = std::move(profile_);
  request_.observer = [metrics = model_metrics_](const Minibatch& minibatch, StepTimes times) {
    metrics->Add(minibatch, times);
  };
  report_.items = codec_->CountInferences(request_);
  report_.decoding = Clock::now() - start_ - report_.waiting;
  return MeasureRound();
}

absl::Status InferenceCall::MeasureRound() {
  const Model::ReplyEstimate reply =
      request_.model->EstimateReply(request_.items, request_.outputs);
  RAGTIME_RETURN_IF_ERROR(CheckReplySize(reply.padded_bytes, state_.limits.reply_bytes));
  const int64_t tensors_per_item = std::ssize(request_.items[0]) + std::ssize(request_.outputs);
  decoded_bytes_ += std::ssize(request_.items) * tensors_per_item * kBytesPerTensor;
  if (!codec_->TakesRounds()) RAGTIME_RETURN_IF_ERROR(memory_->Try({decoded_bytes_}));
  // An estimate is no reason to call a request too large. Only its real tensors can show that.
  result_bytes_ = reply.result_bytes;
  ReserveFor(&InferenceCall::Submit, {decoded_bytes_}, /*spare=*/result_bytes_);
  return absl::OkStatus();
}

absl::Status InferenceCall::Submit() {
  tensor_budget_ = std::make_shared<TensorBudget>(memory_);
  Request attempt = request_;
  attempt.heap_budget = tensor_budget_;
  attempt.after_answers = [sink = sink_] { sink->Flush(); };
  const std::shared_ptr<Job> job = state_.scheduler.Submit(
      std::move(attempt), std::bind_front(&InferenceCall::OnResults, shared_from_this()));

  // If Cancel was called before there was a job, the job is cancelled now. A job that has already
  // been answered must not take the place of its retry.
  absl::ReleasableMutexLock lock(&mutex_);
  if (!job->answered()) job_ = job;
  const absl::Status cancelled = cancelled_;
  lock.Release();
  if (!cancelled.ok()) state_.scheduler.Cancel(*job, cancelled);
  return absl::OkStatus();
}

void InferenceCall::OnResults(absl::StatusOr<Results> results, Clock::duration waited) {
  if (IsOutOfMemory(results.status())) return RetryAlone(results.status());
  if (!results.ok()) return Fail(results.status());
  const Clock::duration elapsed = Clock::now() - start_ - report_.decoding;
  report_.waiting += waited;
  report_.computing = elapsed - report_.waiting;
  results_ = *std::move(results);

  if (codec_->TakesRounds()) {
    decoder_ = &state_.small_decoders;
    MoveIfSlow(CountBytes(results_), kTinyBytes, kQuickBytes);
    return Run(&InferenceCall::EndRound);
  }

  // The worker should get back to computing.
  decoder_ = nullptr;
  if (codec_->ReadsResults()) MoveIfSlow(CountBytes(results_), kTinyBytes, kQuickBytes);
  leaves_with_minibatch_ = decoder_ == nullptr;
  Run(&InferenceCall::Encode);
}

absl::Status InferenceCall::EndRound() {
  if (!codec_->NextRound(results_, request_)) return Encode();
  results_.clear();
  request_.runs_alone = false;
  return MeasureRound();
}

absl::Status InferenceCall::Encode() {
  std::vector<Tensor> next_state;
  for (size_t i = request_.outputs.size(); i < results_.size(); ++i)
    next_state.push_back(std::move(results_[i][0]));
  results_.resize(request_.outputs.size());
  RAGTIME_ASSIGN_OR_RETURN(Reply reply,
                           codec_->Encode(*servable_, state_.limits, std::exchange(results_, {})));
  if (turn_ != nullptr) {
    RAGTIME_RETURN_IF_ERROR(cancelled());
    RAGTIME_RETURN_IF_ERROR(turn_->Commit(servable_, model_metrics_, next_state));
  }
  Answer(std::move(reply));
  return absl::OkStatus();
}

// The attempt may have lacked memory only because of what ran beside it. The next one runs alone,
// and waits for twice the memory that this one wanted, or for all there is. Only what a request
// wants when it is alone can show that it is too large.
void InferenceCall::RetryAlone(const absl::Status& failure) {
  const int64_t wanted = tensor_budget_->wanted();
  const bool was_alone = std::exchange(request_.runs_alone, true);
  const bool is_past_own_limit = was_alone && wanted == 0;
  if (is_past_own_limit) return Fail(failure);
  const int64_t least = was_alone ? wanted : 0;
  memory_->Try({decoded_bytes_}).IgnoreError();  // Shrinking never fails.
  ReserveFor(&InferenceCall::Submit, {decoded_bytes_, least},
             /*spare=*/std::max(result_bytes_, 2 * wanted) - least);
}

void InferenceCall::Answer(Reply reply) {
  // A small reply is copied, so that its results do not pin this thread's arena until it has left.
  constexpr int64_t kMostCopied = 1 << 20;
  request_ = {};
  if (reply.size() <= kMostCopied && memory_->Try({kBytesPerCall, reply.size()}).ok()) {
    reply.Flatten();
  } else {
    // This can fail only for results that are in an arena, which is paid for.
    memory_->Try({kBytesPerCall, reply.held_bytes()}).IgnoreError();
  }
  reply.Keep(memory_);
  reply.Keep(ticket_);
  reply.Keep(std::move(generated_memory_));
  End(absl::OkStatus(), std::move(reply));
}

// The memory stays reserved until the job, too, has let go of the inputs. So a reply that reports
// the failure gets a reservation of its own.
void InferenceCall::Fail(const absl::Status& failure) {
  const absl::Status named = Within(servable_ != nullptr ? servable_->name : "", failure);
  spdlog::debug("{}: {}", absl::StatusCodeToString(named.code()), MessageOf(named));
  std::optional<Reply> reply = codec_->EncodeFailure(named);
  if (reply) {
    const auto memory = std::make_shared<MemoryPool::Reservation>(state_.memory);
    reply->Keep(memory);
    if (!memory->Try({kBytesPerCall + reply->size()}).ok()) reply.reset();
  }
  End(named, std::move(reply));
}

void InferenceCall::End(const absl::Status& status, std::optional<Reply> reply) {
  MarkParsed();
  if (turn_ != nullptr) std::exchange(turn_, nullptr)->Leave();
  message_.Clear();
  request_ = {};
  results_ = {};
  codec_.reset();
  servable_.reset();
  ticket_.reset();

  // The request is counted before the reply leaves, so a client finds it in the statistics at once.
  report_.outcome = status.code();
  report_.total = Clock::now() - start_;
  report_.encoding = report_.total - report_.decoding - report_.waiting - report_.computing;
  if (model_metrics_ == nullptr) model_metrics_ = state_.metrics.For("", "");
  model_metrics_->Add(report_);
  const std::shared_ptr<ReplySink> sink = std::exchange(sink_, nullptr);
  if (reply) sink->Write(*std::move(reply));
  sink->Finish(status);
  if (!status.ok() || !leaves_with_minibatch_) sink->Flush();
}

}  // namespace ragtime

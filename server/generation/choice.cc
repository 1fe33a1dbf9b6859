#include "server/generation/choice.h"

#include "base/status.h"
#include "server/generation/call.h"

namespace ragtime {
namespace {

// No request can ask for this priority. So the next token of every answer goes into each minibatch,
// and prompts fill the room that is left.
constexpr uint64_t kAnsweringPriority = 0;

double InSeconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Choice::Choice(ServerState& state, std::shared_ptr<GenerationCall> owner, int64_t index,
               ChoiceSpec spec)
    : state_(state),
      owner_(std::move(owner)),
      setting_(owner_->setting()),
      index_(index),
      generator_(GeneratorOf(*setting_.servable)),
      metrics_(setting_.metrics->generation()),
      scope_{generator_.decoder, setting_.cache_salt},
      spec_(std::move(spec)),
      memory_(state.memory, state.prefix_cache, *generator_.decoder, spec_, metrics_) {}

void Choice::Start() {
  metrics_.generations.Increment();
  const absl::Status fits = FitLengthToMemory();
  generation_ =
      std::make_shared<Generation>(*setting_.servable->generator, spec_.prompt, spec_.options);
  if (!fits.ok()) return End(fits);
  if (generator_.tokenizer.ok())
    text_.emplace(**generator_.tokenizer, setting_.stops,
                  spec_.continues_text ? spec_.prompt->tokens : absl::Span<const int32_t>());
  // A prompt of one token has nothing to score.
  if (const absl::Status status = Report({}); !status.ok()) return End(status);
  Continue();
}

// Whatever starts can finish, since it could have the whole server to itself.
absl::Status Choice::FitLengthToMemory() {
  const int64_t prompt = std::ssize(spec_.prompt->tokens), most = memory_.MostTokens();
  int64_t& max_tokens = spec_.options.max_tokens;
  if (!spec_.has_own_limit) max_tokens = std::clamp<int64_t>(most - prompt, 1, max_tokens);
  if (prompt + max_tokens <= most) return absl::OkStatus();
  return Exhausted(
      "the request is too large for this server: the prompt has {} tokens and the answer up to {}, "
      "but --max-memory leaves room for the cache of {}",
      prompt, max_tokens, most);
}

void Choice::Cancel(const absl::Status& reason) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (!cancelled_.ok()) return;
  cancelled_ = reason;
  const std::shared_ptr<Job> job = job_.lock();
  lock.Release();
  memory_.Cancel(reason);
  if (job != nullptr) state_.scheduler.Cancel(*job, reason);
  if (StopWaitingForPages()) End(reason);
}

void Choice::Continue() {
  absl::ReleasableMutexLock lock(&mutex_);
  const absl::Status cancelled = cancelled_;
  lock.Release();
  if (!cancelled.ok() || is_finished_) return End(cancelled);
  if (!memory_.TryToHold(length())) return AwaitMemory(/*spare=*/0);
  if (!TakeCachedPages()) return;
  if (const absl::Status status = Submit(); !status.ok()) End(status);
}

void Choice::AwaitMemory(int64_t spare) {
  if (has_run_) metrics_.restarts.Increment();
  generation_->Forget();
  given_pages_ = 0;
  memory_.ReleaseCache(length());
  memory_.Await(length(), spare, [self = shared_from_this()](const absl::Status& outcome) {
    if (!outcome.ok()) return self->End(outcome);
    self->Continue();
  });
}

bool Choice::StopWaitingForPages() {
  const absl::MutexLock lock(&mutex_);
  return std::exchange(waiting_for_pages_, nullptr) != nullptr;
}

bool Choice::TakeCachedPages() {
  if (state_.limits.prefix_cache_bytes == 0 || !generation_->may_take_pages() ||
      generation_->is_answering())
    return true;
  const auto retry = [weak = weak_from_this()] {
    const std::shared_ptr<Choice> self = weak.lock();
    if (self != nullptr && self->StopWaitingForPages()) self->Continue();
  };
  // The last token must run, for its logits. The lock keeps `retry` from coming too early.
  const absl::Span<const int32_t> tokens =
      absl::MakeConstSpan(generation_->tokens()).first(length() - 1);
  absl::ReleasableMutexLock lock(&mutex_);
  if (!cancelled_.ok()) return true;
  PrefixCache::Found found =
      state_.prefix_cache.Find(scope_, tokens, setting_.queueing.priority, retry);
  if (found.pages.size() > generation_->full_pages().size()) {
    const int64_t before = generation_->past;
    generation_->UsePages(std::move(found.pages));
    const int64_t gained = generation_->past - before;
    if (generation_->generated() == 0) cached_tokens_ = std::min(cached_tokens_ + gained, length());
  }
  claim_ = std::move(found.claim);
  if (found.must_wait) waiting_for_pages_ = shared_from_this();
  return !found.must_wait;
}

absl::Status Choice::Submit() {
  RAGTIME_ASSIGN_OR_RETURN(Request request, generation_->NextRequest());
  const bool is_step = request.model == generator_.decoder->step;
  // The queue's limits apply only until the generation has started.
  request.queueing =
      std::exchange(has_run_, true) ? Queueing{setting_.queueing.priority} : setting_.queueing;
  if (generation_->is_answering()) request.queueing.priority = kAnsweringPriority;
  request.heap_budget = tensor_budget_ = std::make_shared<TensorBudget>(memory_.reservation());
  request.runs_alone = runs_alone_;
  request.profile = is_step                       ? setting_.servable->step_profile
                    : request.decoding == nullptr ? setting_.servable->profile
                                                  : nullptr;
  request.observer = [metrics = setting_.metrics](const Minibatch& minibatch, StepTimes times) {
    metrics->Add(minibatch, times);
  };
  request.after_answers = [owner = owner_] { owner->Flush(); };
  const std::shared_ptr<Job> job = state_.scheduler.Submit(
      std::move(request),
      [self = shared_from_this()](const absl::StatusOr<Results>& results, Clock::duration) {
        self->OnResults(results);
      });

  // If Cancel was called before there was a job, the job is cancelled now. A job that has already
  // been answered must not take the place of the next.
  absl::ReleasableMutexLock lock(&mutex_);
  if (!job->answered()) job_ = job;
  const absl::Status cancelled = cancelled_;
  lock.Release();
  if (!cancelled.ok()) state_.scheduler.Cancel(*job, cancelled);
  return absl::OkStatus();
}

void Choice::OnResults(const absl::StatusOr<Results>& results) {
  // A step that lacked memory for its tensors waits for twice what it wanted, and runs alone.
  const bool was_alone = std::exchange(runs_alone_, IsOutOfMemory(results.status()));
  if (runs_alone_ && !was_alone) {
    claim_ = nullptr;
    return AwaitMemory(2 * tensor_budget_->wanted());
  }
  absl::StatusOr<Generation::Progress> progress =
      results.ok() ? generation_->TakeResults(*results) : results.status();
  if (!progress.ok()) return End(progress.status());

  const absl::Span<const Page> pages = generation_->full_pages();
  if (generation_->may_give_pages() && pages.size() > std::exchange(given_pages_, pages.size()))
    state_.prefix_cache.Add(scope_, generation_->tokens(), pages);
  claim_ = nullptr;
  if (const absl::Status status = Report(*std::move(progress)); !status.ok()) return End(status);
  Continue();
}

absl::Status Choice::Report(Generation::Progress progress) {
  ChoiceEvent event = {index_, std::move(progress)};
  const std::optional<ScoredToken>& token = event.progress.token;
  if (token) CountToken();
  if (generation_->is_done())
    event.finish = generation_->has_ended() ? FinishReason::kEndToken : FinishReason::kLength;
  if (text_ && token && !generation_->has_ended()) {
    RAGTIME_ASSIGN_OR_RETURN(event.text, text_->Add(token->id));
  }
  if (text_ && generation_->is_done()) {
    RAGTIME_ASSIGN_OR_RETURN(const std::string rest, text_->Finish());
    event.text += rest;
  }
  if (text_ && text_->has_stopped()) event.finish = FinishReason::kStopText;
  is_finished_ = event.finish != FinishReason::kNone;
  if (token || is_finished_ || !event.progress.prompt.empty())
    owner_->OnEvent(event, memory_.reservation());
  return absl::OkStatus();
}

void Choice::CountToken() {
  const Clock::time_point now = Clock::now();
  metrics_.generated_tokens.Increment();
  if (generation_->generated() > 1) {
    metrics_.between_tokens_seconds.Observe(InSeconds(now - last_token_));
  } else {
    metrics_.first_token_seconds.Observe(InSeconds(now - setting_.start));
    metrics_.prompt_tokens.Increment(static_cast<double>(spec_.prompt->counted_tokens));
    metrics_.cached_tokens.Increment(static_cast<double>(cached_tokens_));
  }
  last_token_ = now;
}

// A step that was cancelled may still be writing to the pages, so those go only with its request.
// It does not change the tokens.
void Choice::End(const absl::Status& status) {
  claim_ = nullptr;
  const int64_t generated = generation_->generated();
  memory_.ReleaseCache(length());
  generation_ = nullptr;
  metrics_.generations.Decrement();
  owner_->OnChoiceEnd(status, index_, cached_tokens_, generated);
}

}  // namespace ragtime

#include "server/repository/repository.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {

std::string Repository::Entry::state() const {
  if (!versions.empty()) return "READY";
  return absl::IsUnavailable(status) ? "LOADING" : "UNAVAILABLE";
}

absl::StatusOr<std::shared_ptr<const Servable>> Repository::Find(const std::string& name,
                                                                 const std::string& version) const {
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    const auto quote = [](std::string* to, const auto& entry) { *to += Quoted(entry.first); };
    return Error(absl::StatusCode::kNotFound, "there is no model {}; the models are [{}]",
                 Quoted(name), absl::StrJoin(entries_, ", ", quote));
  }
  const Versions& versions = found->second.versions;
  if (versions.empty()) return Within(name, found->second.status);
  if (version.empty()) return versions.rbegin()->second;
  std::vector<int64_t> others;
  for (const auto& [number, servable] : versions) {
    if (servable->version == version) return servable;
    others.push_back(number);
  }
  return Error(absl::StatusCode::kNotFound, "{}: there is no version {}; the versions are [{}]",
               name, Quoted(version), absl::StrJoin(others, ", "));
}

std::map<std::string, Repository::Entry> Repository::List() const {
  const absl::ReaderMutexLock lock(&mutex_);
  return entries_;
}

bool Repository::Knows(const std::string& name) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return entries_.contains(name);
}

bool Repository::ready() const {
  const absl::ReaderMutexLock lock(&mutex_);
  return !draining_ &&
         std::ranges::none_of(entries_, [](const auto& entry) { return entry.second.awaited; });
}

void Repository::Drain() {
  const absl::MutexLock lock(&mutex_);
  draining_ = true;
}

void Repository::StopAwaiting() {
  const absl::MutexLock lock(&mutex_);
  for (auto& [name, entry] : entries_) entry.awaited = false;
}

void Repository::MarkLoading(const std::string& name, bool awaited) {
  const absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[name];
  entry.awaited |= awaited;
  entry.for_other_backend = false;
  if (entry.versions.empty()) entry.status = absl::UnavailableError("the model is still loading");
}

void Repository::Publish(const std::string& name, Versions versions) {
  Replace(name, {std::move(versions)});
}

void Repository::MarkFailed(const std::string& name, const absl::Status& reason) {
  const absl::MutexLock lock(&mutex_);
  entries_[name].status = reason;
}

void Repository::MarkForOtherBackend(const std::string& name, const absl::Status& reason) {
  const absl::MutexLock lock(&mutex_);
  Entry& entry = entries_[name];
  entry.status = reason;
  entry.awaited = false;
  entry.for_other_backend = entry.versions.empty();
}

void Repository::MarkUnloaded(const std::string& name) {
  Replace(name, {.status = absl::NotFoundError("the model is not loaded")});
}

void Repository::Forget(const std::string& name) {
  MarkUnloaded(name);
  const absl::MutexLock lock(&mutex_);
  entries_.erase(name);
}

Repository::Entry Repository::Replace(const std::string& name, Entry entry) {
  const absl::MutexLock lock(&mutex_);
  return std::exchange(entries_[name], std::move(entry));
}

}  // namespace ragtime

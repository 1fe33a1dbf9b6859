#ifndef SERVER_REPOSITORY_H_
#define SERVER_REPOSITORY_H_

#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/model/model.h"
#include "server/discovery.h"

namespace ragtime {

// A model as requests see it. Holding one keeps the model alive.
struct Served {
  std::string name;
  std::string version;
  // UNAVAILABLE while it loads, and FAILED_PRECONDITION if that failed.
  absl::StatusOr<std::shared_ptr<const Model>> model;
};

// The server's models. All names are known from the start. Thread-safe.
class Repository {
 public:
  explicit Repository(std::vector<ModelSource> sources);

  // Loads them one after another, and returns how many loaded.
  int LoadAll(const Target& target, const std::stop_token& stop = {});

  // Fails with NOT_FOUND. An empty version means the highest.
  absl::StatusOr<Served> Find(const std::string& name, const std::string& version) const;

  // Whether every model has loaded.
  bool ready() const;

 private:
  const std::vector<ModelSource> sources_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Served> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // SERVER_REPOSITORY_H_

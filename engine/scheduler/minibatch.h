#ifndef RAGTIME_ENGINE_SCHEDULER_MINIBATCH_H_
#define RAGTIME_ENGINE_SCHEDULER_MINIBATCH_H_

#include <memory>
#include <vector>

#include "engine/scheduler/job.h"

namespace ragtime {

// Items of one model that run together.
struct Minibatch {
  struct Member {
    std::shared_ptr<Job> job;
    int item;
  };

  // From this size class on, a request shares minibatches only within its class.
  static constexpr int kBulkClass = 2;

  bool empty() const { return members.empty(); }
  const Request& leader() const { return members[0].job->request(); }
  const Model& model() const { return *leader().model; }

  std::vector<Member> members;
  int64_t rows = 0;
  int64_t longest = 0;  // The most rows in one item.
  int size_class = 0;   // That of its smallest request.
  // How long it should take on one thread. It is zero until the model's speed has been measured.
  Clock::duration expected = {};
};

// How a minibatch ended.
struct Outcome {
  Clock::duration thread_time = {};  // The sum over all the threads that worked on it.
  bool complete = true;              // Whether every item ran to the end.
  // The items that were stopped for the sake of other requests, and must run again.
  std::vector<Minibatch::Member> stopped;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_MINIBATCH_H_

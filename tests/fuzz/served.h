#ifndef RAGTIME_TESTS_FUZZ_SERVED_H_
#define RAGTIME_TESTS_FUZZ_SERVED_H_

#include "server/repository/loader.h"
#include "server/server_state.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {

inline constexpr Limits kLimits = {.memory = 256 << 20,
                                   .request_bytes = 1 << 20,
                                   .reply_bytes = 1 << 20,
                                   .sequences = 64,
                                   .request_memory = 1 << 20};

// Returns a server without listeners, which has loaded the models of ModelFolder.
inline ServerState& StartServer() {
  google::protobuf::SetLogHandler(nullptr);  // It would complain of every string that is not UTF-8.
  auto& state = *new ServerState(kLimits, 1, *Authenticator::Make({}));
  Loader loader({.paths = {ModelFolder()}}, Target(), state.repository);
  Expect(loader.FindStartUpModels().ok() && loader.LoadStartUpModels() > 0 && state.ready(),
         "the models load");
  return state;
}

}  // namespace ragtime::fuzz

#endif  // RAGTIME_TESTS_FUZZ_SERVED_H_

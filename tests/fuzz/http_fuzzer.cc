// Any bytes from an HTTP client, on one connection. The first byte chooses how they are cut into
// reads. If it is odd, they are a path, a newline and a body, which get a head that fits.

#include <nlohmann/json.hpp>
#include <thread>

#include "base/status.h"
#include "server/http/session.h"
#include "server/rest/routes.h"
#include "tests/fuzz/served.h"

namespace ragtime::fuzz {
namespace {

std::string AsPost(std::string_view bytes) {
  const std::string_view path = bytes.substr(0, bytes.find_first_of("\r\n"));
  const std::string_view body = bytes.substr(path.size());
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

// No event is split between two chunks.
void CheckEvents(std::string_view chunks) {
  Expect(chunks.ends_with("\n\n\r\n0\r\n\r\n"), "a stream ends with its last chunk");
  for (size_t start = 0; (start = chunks.find("\ndata: {", start)) != std::string_view::npos;) {
    start = chunks.find('{', start);
    Expect(nlohmann::json::accept(chunks.substr(start, chunks.find('\n', start) - start)),
           "an event is JSON");
  }
}

void CheckReply(std::string_view reply) {
  const std::string_view head = reply.substr(0, reply.find("\r\n\r\n") + 4);
  const std::string_view body = reply.substr(head.size());
  Expect(!head.starts_with("HTTP/1.1 5"), "no request is the server's fault");
  if (head.find("text/event-stream") != std::string_view::npos) return CheckEvents(body);
  Expect(head.find(fmt::format("Content-Length: {}\r\n", body.size())) != std::string_view::npos,
         "a reply has the length that it gives");
  if (head.find("application/json") == std::string_view::npos) return;
  Expect(nlohmann::json::accept(body), "a reply is JSON");
}

void CheckConnection(uint8_t choices, std::string_view given) {
  static ServerState& state = StartServer();
  static const HttpService& service =
      *new HttpService(state, AllRoutes(state, FixedModels()), {.is_loopback = true}, 1);
  static Tasks& tasks = *new Tasks;
  const bool is_post = choices % 2 == 1;
  const std::string input = is_post ? AsPost(given) : std::string(given);
  const size_t read_size = size_t{7} << (choices / 2 % 3 * 5);
  int64_t working = 0;
  std::string replies;
  {
    HttpSession session(service, std::bind_front(&Tasks::Add, &tasks), working);
    for (size_t place = 0; place < input.size() && !session.IsOver(); place += read_size) {
      session.Receive(input.substr(place, read_size), Clock::now());
      for (std::string output = "-"; !output.empty() || session.IsWorking(); replies += output) {
        tasks.RunAll();
        session.Send(output.erase());
      }
    }
  }
  if (is_post) CheckReply(replies);
  // libFuzzer's timeout reports a request or a reservation that outlives its connection.
  while (state.admission.requests() > 0 || state.memory.usage().held > 0) {
    tasks.RunAll();
    std::this_thread::yield();
  }
  Expect(working == 0, "no request outlives its connection");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) ragtime::fuzz::CheckConnection(data[0], ragtime::fuzz::Text(data + 1, size - 1));
  return 0;
}

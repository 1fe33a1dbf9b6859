#include "server/http/listener.h"

#include <httplib.h>

#include <future>
#include <list>
#include <system_error>

#include "base/status.h"

namespace ragtime {

namespace {

// In the library's pool of eight threads, a probe would queue behind connections that send nothing.
class ThreadPerConnection : public httplib::TaskQueue {
  void enqueue(std::function<void()> serve) override {
    constexpr size_t kMaxThreads = 256;
    std::erase_if(threads_, [](const std::future<void>& thread) {
      return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (threads_.size() >= kMaxThreads) threads_.pop_front();  // Waits for it.
    threads_.push_back(std::async(std::launch::async, std::move(serve)));
  }
  void shutdown() override { threads_.clear(); }

  std::list<std::future<void>> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Open(const std::string& host, int port,
                                                                 const Routes& routes) {
  auto server = std::make_unique<httplib::Server>();
  // Not the library's SO_REUSEPORT, with which a second server would take half of the traffic.
  server->set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server->new_task_queue = [] { return new ThreadPerConnection; };
  server->set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_payload_max_length(0);
  for (const auto& [path, route] : routes) {
    server->Get(path,
                [route = route](const httplib::Request& request, httplib::Response& response) {
                  const Reply reply = route({{request.matches.begin() + 1, request.matches.end()},
                                             request.get_header_value("Authorization")});
                  response.status = reply.status;
                  response.set_content(reply.body, reply.content_type);
                });
  }
  const int bound = port == 0                          ? server->bind_to_any_port(host)
                    : server->bind_to_port(host, port) ? port
                                                       : -1;
  if (bound < 0) {
    return Error(absl::StatusCode::kUnavailable, "cannot listen on port {} of {:?}: {}", port, host,
                 std::generic_category().message(errno));
  }
  return std::unique_ptr<HttpListener>(new HttpListener(std::move(server), bound));
}

HttpListener::HttpListener(std::unique_ptr<httplib::Server> server, int port)
    : server_(std::move(server)), port_(port), listener_([this] { server_->listen_after_bind(); }) {
  while (!server_->is_running()) std::this_thread::yield();  // Until then, stop() would be lost.
}

HttpListener::~HttpListener() {
  server_->stop();
  listener_.join();
}

}  // namespace ragtime

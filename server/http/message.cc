#include "server/http/message.h"

#include <nlohmann/json.hpp>

namespace ragtime {

HttpReply HttpReply::Json(int status, const nlohmann::ordered_json& body) {
  return {status, body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)};
}

HttpReply HttpReply::Error(int status, std::string_view message) {
  return Json(status, {{"error", message}});
}

}  // namespace ragtime

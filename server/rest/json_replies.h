// Builds the JSON of replies. A long list is written as it is sent, and so takes no memory.

#ifndef RAGTIME_SERVER_REST_JSON_REPLIES_H_
#define RAGTIME_SERVER_REST_JSON_REPLIES_H_

#include <google/protobuf/message.h>

#include <functional>
#include <string>
#include <vector>

#include "server/core/reply.h"

namespace ragtime {

// Returns an array of the values that `write` appends. It must own what it uses, as for InPieces.
Reply JsonList(int64_t size, int64_t held_bytes,
               std::function<void(int64_t index, std::string& to)> write);
// Does the same for an array of arrays of these sizes.
Reply JsonLists(const std::vector<int64_t>& sizes, int64_t held_bytes,
                std::function<void(int64_t list, int64_t index, std::string& to)> write);

Reply Between(std::string before, Reply middle, std::string after);

// Returns the members of an object, without its braces. As in Triton, and unlike in protobuf's own
// JSON, 64-bit integers are numbers, and fields keep their names.
std::string JsonMembers(const google::protobuf::Message& message);
inline std::string JsonOf(const google::protobuf::Message& message) {
  return "{" + JsonMembers(message) + "}";
}

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_JSON_REPLIES_H_

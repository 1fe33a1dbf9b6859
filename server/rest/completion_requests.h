// Reads the bodies of OpenAI's two routes for generation. Errors are noted in the document.

#ifndef RAGTIME_SERVER_REST_COMPLETION_REQUESTS_H_
#define RAGTIME_SERVER_REST_COMPLETION_REQUESTS_H_

#include "engine/json/reader.h"
#include "server/generation/codec.h"

namespace ragtime {

GenerateRequest ReadChatRequest(JsonValue body);
GenerateRequest ReadCompletionRequest(JsonValue body);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_COMPLETION_REQUESTS_H_

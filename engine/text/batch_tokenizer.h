// Tokenizes the texts of a request, with their prompt and within the model's length.

#ifndef RAGTIME_ENGINE_TEXT_BATCH_TOKENIZER_H_
#define RAGTIME_ENGINE_TEXT_BATCH_TOKENIZER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/text/text_batch.h"
#include "engine/text/text_rules.h"
#include "engine/text/tokenizer/tokenizer.h"

namespace ragtime::text {

// Fills in the batch's tokens. It calls `checkpoint` before each text, and stops if that fails.
absl::Status TokenizeBatch(const Tokenizer& tokenizer, const TextRules& rules, TextBatch& batch,
                           absl::FunctionRef<absl::Status()> checkpoint);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_BATCH_TOKENIZER_H_

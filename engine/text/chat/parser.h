#ifndef RAGTIME_ENGINE_TEXT_CHAT_PARSER_H_
#define RAGTIME_ENGINE_TEXT_CHAT_PARSER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/chat/value.h"

namespace ragtime::text::jinja {

// An expression or a statement. The comments say what its `parts` are.
struct Node {
  enum Kind {
    kLiteral,
    kVariable,
    kList,       // Its items.
    kDict,       // Its keys and values, in turn.
    kAttribute,  // The owner.
    kIndex,      // The owner and the key.
    kSlice,      // The owner, the start, the stop and the step.
    kUnary,      // The name of these two is the operator's.
    kBinary,
    kChoice,  // The condition, the result if it holds, and the result if not.
    // These four have their arguments. Those of the last three start with the subject.
    kCall,
    kMethod,
    kFilter,
    kTest,

    kBody,   // Its statements.
    kPrint,  // The expression.
    kIf,     // The condition and the two bodies.
    kFor,    // The list of targets, the elements, the condition, the body, and the one for none.
    kSet,    // The target and the value, which may be a kBody.
    kMacro,  // The default of each parameter, and then the body.
    kBreak,
    kContinue,
  };

  Kind kind = kLiteral;
  std::string name;
  std::vector<Node> parts;
  Value literal;
  std::string keyword;  // It is set for an argument that has one, and for a parameter's default.
  int line = 0;
  int height = 0;
};

// Returns a kBody. It refuses any tag that Ragtime lacks. A filter or a function that it lacks
// fails only when it is reached, since many templates use those only for tools.
absl::StatusOr<Node> Parse(std::string_view source);

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_PARSER_H_

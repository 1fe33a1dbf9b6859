#include "server/hub/reference.h"

#include <re2/re2.h>

#include "base/status.h"

namespace ragtime::hub {

absl::StatusOr<Reference> Reference::Parse(std::string_view text) {
  Reference reference;
  std::string revision;
  // In the cache's names, "--" stands for the slash.
  if (!RE2::FullMatch({text.data(), text.size()},
                      R"((\w[\w.-]*/\w[\w.-]*)/?(?:@([^:]+))?(?::(.+))?)", &reference.repository,
                      &revision, &reference.variant) ||
      reference.repository.find("--") != std::string::npos ||
      (!revision.empty() && !IsPlainPath(revision))) {
    return Invalid("it is not hf://OWNER/NAME[@REVISION][:VARIANT]");
  }
  if (!revision.empty()) reference.revision = revision;
  return reference;
}

bool IsPlainPath(std::string_view path) {
  return RE2::FullMatch({path.data(), path.size()}, R"(\w[\w.+ -]*(?:/\w[\w.+ -]*)*)");
}

}  // namespace ragtime::hub

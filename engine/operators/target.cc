#include "engine/operators/target.h"

#include <cstdlib>

#include "base/status.h"
#include "engine/operators/plugins.h"
#include "kernels/words/tile.h"

namespace ragtime {

bool Target::HasPlugin(std::string_view op) const { return plugins != nullptr && plugins->Has(op); }

bool Target::HasBfloats() const {
  return !kernels::WordTiles(isa, kernels::Element::kBfloats).empty();
}

std::string Target::ToString() const { return fmt::format("cpu ({})", kernels::IsaName(isa)); }

absl::StatusOr<Target> HostTarget() {
  const char* wanted = std::getenv("RAGTIME_ISA");
  if (wanted == nullptr || *wanted == '\0') return Target();
  std::string offered;
  for (const kernels::Isa isa : kernels::HostIsas()) {
    if (kernels::IsaName(isa) == wanted) return Target{.isa = isa};
    offered.append(offered.empty() ? "" : ", ").append(kernels::IsaName(isa));
  }
  return Invalid("RAGTIME_ISA is {:?}, but this CPU offers {}", wanted, offered);
}

}  // namespace ragtime

#include "server/core/codec.h"

#include "server/core/parsing.h"

namespace ragtime {

absl::StatusOr<int64_t> Codec::ParsedSize(const WireMessage& wire, int64_t limit) {
  return ragtime::ParsedSize(wire, *message()->GetDescriptor(), limit);
}

absl::Status Codec::Parse(WireMessage wire) { return ragtime::Parse(std::move(wire), *message()); }

}  // namespace ragtime

#ifndef ENGINE_OPERATORS_TARGET_H_
#define ENGINE_OPERATORS_TARGET_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/isa.h"

namespace ragtime {

class Plugins;

enum class Device { kCpu };

// Where a model runs.
struct Target {
  Device device = Device::kCpu;
  kernels::Isa isa = kernels::HostIsas().back();
  std::shared_ptr<const Plugins> plugins;

  bool HasPlugin(std::string_view op) const;
  // Whether it has instructions that multiply BF16.
  bool HasBfloats() const;
  // "cpu (avx2)"
  std::string ToString() const;
};

// This machine's best instruction set, or the lower one that RAGTIME_ISA names.
absl::StatusOr<Target> HostTarget();

}  // namespace ragtime

#endif  // ENGINE_OPERATORS_TARGET_H_

#ifndef RAGTIME_ENGINE_FRAMEWORK_TARGET_H_
#define RAGTIME_ENGINE_FRAMEWORK_TARGET_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/dtype.h"
#include "kernels/isa.h"

namespace ragtime {

class MemoryBudget;
class Plugins;

namespace opencl {
class Catalog;
class Device;
}  // namespace opencl

// Where a model runs.
struct Target {
  kernels::Isa isa = kernels::HostIsas().back();
  std::shared_ptr<const Plugins> plugins;
  std::shared_ptr<opencl::Catalog> catalog;  // A model's settings may choose any of these devices.
  std::shared_ptr<opencl::Device> device;    // This is the chosen device, or null for the CPU.
  DType precision =
      DType::kFloat32;       // It may also be BF16 or INT8 on the CPU, or FP16 on a device.
  bool uses_images = false;  // Whether convolutions on the device keep their values in images.
  bool quantizes_by_blocks = false;  // A decoder does so at INT8, and any other model by rows.
  // A model's weights are charged to this, in every form that they take. It may be null.
  std::shared_ptr<MemoryBudget> weight_budget;

  bool HasPlugin(std::string_view op) const;
  // Whether the CPU has instructions that multiply BF16.
  bool HasBfloats() const;
  // Returns a text such as "cpu (avx2)". A device's name comes first, if there is one.
  std::string ToString() const;
};

// Returns a target with this machine's best instruction set, or the lower one that RAGTIME_ISA
// names. It may use up to `device_bytes` of each device's memory.
absl::StatusOr<Target> HostTarget(std::optional<int64_t> device_bytes = std::nullopt);

// Returns a line of text for each device, or the reason why OpenCL has none.
std::string ListDevices();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_TARGET_H_

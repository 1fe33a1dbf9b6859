#ifndef RAGTIME_ENGINE_FRAMEWORK_TARGET_H_
#define RAGTIME_ENGINE_FRAMEWORK_TARGET_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/tensor/dtype.h"
#include "kernels/isa.h"

namespace ragtime {

class Plugins;

namespace opencl {
class Catalog;
class Device;
}  // namespace opencl

// Where a model runs.
struct Target {
  kernels::Isa isa = kernels::HostIsas().back();
  std::shared_ptr<const Plugins> plugins;
  std::shared_ptr<opencl::Catalog> catalog;  // The devices that a model's settings may choose.
  std::shared_ptr<opencl::Device> device;    // The one that they chose, or null for the CPU.
  DType precision = DType::kFloat32;         // Or BF16 on the CPU, or FP16 on a device.

  bool HasPlugin(std::string_view op) const;
  // Whether it has instructions that multiply BF16.
  bool HasBfloats() const;
  // "cpu (avx2)", after the device if there is one.
  std::string ToString() const;
};

// This machine's best instruction set, or the lower one that RAGTIME_ISA names, and its
// devices, of whose memory it uses up to `device_bytes` each.
absl::StatusOr<Target> HostTarget(std::optional<int64_t> device_bytes = std::nullopt);

// For people: a line for each device, or the reason why OpenCL has none.
std::string ListDevices();

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_TARGET_H_

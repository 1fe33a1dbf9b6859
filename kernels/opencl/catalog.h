// The OpenCL devices of this machine, and the choice among them.

#ifndef RAGTIME_KERNELS_OPENCL_CATALOG_H_
#define RAGTIME_KERNELS_OPENCL_CATALOG_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace ragtime::opencl {

class Device;

struct DeviceInfo {
  // "opencl:0 (NVIDIA L4, GPU, 22.0 GiB)"
  std::string ToString() const;

  bool has_images() const { return image_width > 0; }
  // Whether it is a phone-class GPU, which reads images through a faster cache than buffers.
  bool PrefersImages() const;

  int index;
  std::string name;
  bool is_gpu;
  int64_t memory_bytes;
  int64_t buffer_bytes;  // The most in one buffer.
  int64_t compute_units;
  void* id;
  bool has_doubles = false;
  int64_t image_width = 0;  // These two are of its largest 2-D image, in texels.
  int64_t image_height = 0;
};

// Those of all drivers. Fails with NOT_FOUND, and the reason, rather than find none.
absl::StatusOr<std::vector<DeviceInfo>> ListDevices();

// By default the first GPU, or else the first of all.
absl::StatusOr<DeviceInfo> Choose(const std::vector<DeviceInfo>& devices, std::optional<int> index);

// Opens each device once, so that its models share its memory and its programs. Thread-safe.
class Catalog {
 public:
  // No device may use more than `memory_limit` bytes.
  explicit Catalog(std::optional<int64_t> memory_limit = std::nullopt)
      : memory_limit_(memory_limit) {}

  absl::StatusOr<std::shared_ptr<Device>> Open(std::optional<int> index);

 private:
  const std::optional<int64_t> memory_limit_;
  absl::Mutex mutex_;
  std::map<int, std::shared_ptr<Device>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_CATALOG_H_

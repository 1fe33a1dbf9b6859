// Operators that run on an OpenCL device, and the tensors that they keep there.

#ifndef RAGTIME_ENGINE_FRAMEWORK_ON_DEVICE_H_
#define RAGTIME_ENGINE_FRAMEWORK_ON_DEVICE_H_

#include <memory>

#include "engine/framework/operator.h"

namespace ragtime {

namespace opencl {
class Device;
class Stream;
}  // namespace opencl

// A GPU has thousands of threads to keep busy, so its minibatches have room for this many rows.
inline constexpr int64_t kRowsOnDevice = 3072;

// An operator that runs on a device, or copies to or from one.
class OnDevice : public Operator {
 public:
  // Gets all the items whose outputs are not empty, and those outputs fill one buffer from its
  // start. If it fails, all of those items fail.
  virtual absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const = 0;

  // Refuses one item for what it has on the host, before the others are launched.
  virtual absl::Status CheckItem(OpContext& /*context*/) const { return absl::OkStatus(); }

  virtual bool WritesToHost() const { return false; }
  // Whether the output should be an image. It is a buffer all the same if it is too large for one.
  virtual bool WritesImage() const { return false; }
  // Whether an input must be in FP32 even if the device stores other values in FP16.
  virtual bool NeedsFloats(int /*input*/) const { return false; }

  absl::Status Compute(OpContext& /*context*/) const final {
    return absl::InternalError("an operator on a device needs the executor");
  }
};

// The stream on which one minibatch runs. It is borrowed when it is first needed. For one thread.
class DeviceStream {
 public:
  explicit DeviceStream(opencl::Device* device) : device_(device) {}

  absl::StatusOr<opencl::Stream*> Get();

 private:
  opencl::Device* const device_;  // Null for a model that stays on the CPU.
  std::shared_ptr<opencl::Stream> stream_;
};

// Allocates a minibatch's tensors on the device: in images of `texels`, or else in buffers.
class DeviceAllocator final : public Allocator {
 public:
  DeviceAllocator(DeviceStream& stream, std::optional<DType> texels)
      : stream_(stream), texels_(texels) {}

  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) override;

 private:
  DeviceStream& stream_;
  const std::optional<DType> texels_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_ON_DEVICE_H_

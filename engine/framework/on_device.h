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

  virtual bool WritesToHost() const { return false; }
  // Whether an input must be in FP32 even if the device stores other values in FP16.
  virtual bool NeedsFloats(int /*input*/) const { return false; }

  absl::Status Compute(OpContext& /*context*/) const final {
    return absl::InternalError("an operator on a device needs the executor");
  }
};

// The stream on which one minibatch runs, and the allocator of its tensors on the device. It
// borrows the stream when it first needs it. For one thread.
class DeviceStream final : public Allocator {
 public:
  explicit DeviceStream(opencl::Device* device) : device_(device) {}

  absl::StatusOr<opencl::Stream*> Get();
  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) override;

 private:
  opencl::Device* const device_;  // Null for a model that stays on the CPU.
  std::shared_ptr<opencl::Stream> stream_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_ON_DEVICE_H_

#include "kernels/opencl/catalog.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/opencl/device.h"

namespace ragtime::opencl {
namespace {

// OpenCL is asked twice for a list: for its length, and then for its entries. It answers the first
// question with an error if the list is empty.
template <typename Entry, typename Count, typename Ask>
std::vector<Entry> AskForList(const Ask& ask) {
  Count count = 0;
  if (ask(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Entry> entries(count);
  return ask(count, entries.data(), nullptr) == CL_SUCCESS ? entries : std::vector<Entry>();
}

DeviceInfo Describe(cl_device_id id, int index) {
  const auto number = [&](cl_device_info property) {
    cl_ulong value = 0;
    Cl().GetDeviceInfo(id, property, sizeof(value), &value, nullptr);
    return static_cast<int64_t>(value);
  };
  std::vector<char> name =
      AskForList<char, size_t>(std::bind_front(Cl().GetDeviceInfo, id, CL_DEVICE_NAME));
  name.push_back('\0');
  return {index,
          name.data(),
          (number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
          number(CL_DEVICE_GLOBAL_MEM_SIZE),
          number(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          number(CL_DEVICE_MAX_COMPUTE_UNITS),
          id};
}

}  // namespace

std::string DeviceInfo::ToString() const {
  return fmt::format("opencl:{} ({}, {}, {:.1f} GiB)", index, name, is_gpu ? "GPU" : "not a GPU",
                     static_cast<double>(memory_bytes) / (1 << 30));
}

absl::StatusOr<std::vector<DeviceInfo>> ListDevices() {
  RAGTIME_RETURN_IF_ERROR(Api::Load().status());
  std::vector<DeviceInfo> devices;
  for (cl_platform_id platform : AskForList<cl_platform_id, cl_uint>(Cl().GetPlatformIDs)) {
    for (cl_device_id id : AskForList<cl_device_id, cl_uint>(
             std::bind_front(Cl().GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL))) {
      devices.push_back(Describe(id, static_cast<int>(devices.size())));
    }
  }
  if (!devices.empty()) return devices;
  return absl::NotFoundError("OpenCL finds no device; it looks for drivers in /etc/OpenCL/vendors");
}

absl::StatusOr<DeviceInfo> Choose(const std::vector<DeviceInfo>& devices,
                                  std::optional<int> index) {
  const auto gpu = std::ranges::find_if(devices, &DeviceInfo::is_gpu);
  if (!index && gpu != devices.end()) return *gpu;
  if (index.value_or(0) < std::ssize(devices)) return devices[index.value_or(0)];
  std::string present;
  for (const DeviceInfo& device : devices) present += ", " + device.ToString();
  return Error(absl::StatusCode::kNotFound, "there is no device opencl:{}; the devices are cpu{}",
               index.value_or(0), present);
}

absl::StatusOr<std::shared_ptr<Device>> Catalog::Open(std::optional<int> index) {
  const absl::MutexLock lock(&mutex_);
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<DeviceInfo> devices, ListDevices());
  RAGTIME_ASSIGN_OR_RETURN(const DeviceInfo chosen, Choose(devices, index));
  std::shared_ptr<Device>& device = open_[chosen.index];
  if (device == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(device,
                             Device::Open(chosen, memory_limit_.value_or(chosen.memory_bytes)));
  }
  return device;
}

}  // namespace ragtime::opencl

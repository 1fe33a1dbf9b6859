#include "kernels/opencl/catalog.h"

#include <algorithm>

#include "absl/strings/match.h"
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
  const auto text = [&](cl_device_info property) {
    std::vector<char> characters =
        AskForList<char, size_t>(std::bind_front(Cl().GetDeviceInfo, id, property));
    characters.push_back('\0');
    return std::string(characters.data());
  };
  constexpr int64_t kMostBytes = INT32_MAX;  // Kernels count in 32 bits.
  const bool has_images = number(CL_DEVICE_IMAGE_SUPPORT) != 0;
  return {.index = index,
          .name = text(CL_DEVICE_NAME),
          .is_gpu = (number(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
          .memory_bytes = number(CL_DEVICE_GLOBAL_MEM_SIZE),
          .buffer_bytes = std::min(number(CL_DEVICE_MAX_MEM_ALLOC_SIZE), kMostBytes),
          .compute_units = number(CL_DEVICE_MAX_COMPUTE_UNITS),
          .id = id,
          .has_doubles = absl::StrContains(text(CL_DEVICE_EXTENSIONS), "cl_khr_fp64"),
          .image_width = has_images ? number(CL_DEVICE_IMAGE2D_MAX_WIDTH) : 0,
          .image_height = has_images ? number(CL_DEVICE_IMAGE2D_MAX_HEIGHT) : 0};
}

}  // namespace

std::string DeviceInfo::ToString() const {
  return fmt::format("opencl:{} ({}, {}, {:.1f} GiB)", index, name, is_gpu ? "GPU" : "not a GPU",
                     static_cast<double>(memory_bytes) / (1 << 30));
}

bool DeviceInfo::PrefersImages() const {
  constexpr const char* kFamilies[] = {"Adreno", "Immortalis", "Mali", "PowerVR"};
  const auto is_named = [&](const char* family) { return absl::StrContains(name, family); };
  return is_gpu && has_images() && std::ranges::any_of(kFamilies, is_named);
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

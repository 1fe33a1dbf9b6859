#include "engine/framework/target.h"

#include <cstdlib>

#include "base/status.h"
#include "engine/framework/plugins.h"
#include "kernels/opencl/device.h"
#include "kernels/quantized/tile.h"

namespace ragtime {

bool Target::HasPlugin(std::string_view op) const { return plugins != nullptr && plugins->Has(op); }

bool Target::HasBfloats() const {
  return !kernels::GemmTiles(isa, kernels::Element::kBf16).empty();
}

std::string Target::ToString() const {
  return fmt::format("{}cpu ({})", device != nullptr ? device->info().ToString() + " and " : "",
                     kernels::IsaName(isa));
}

absl::StatusOr<Target> HostTarget(std::optional<int64_t> device_bytes) {
  Target target = {.catalog = std::make_shared<opencl::Catalog>(device_bytes)};
  const char* wanted = std::getenv("RAGTIME_ISA");
  if (wanted == nullptr || *wanted == '\0') return target;
  std::string offered;
  for (const kernels::Isa isa : kernels::HostIsas()) {
    target.isa = isa;
    if (kernels::IsaName(isa) == wanted) return target;
    offered.append(offered.empty() ? "" : ", ").append(kernels::IsaName(isa));
  }
  return Invalid("RAGTIME_ISA is {}, but this CPU offers {}", Quoted(wanted), offered);
}

std::string ListDevices() {
  std::string text = Target().ToString();
  const absl::StatusOr<std::vector<opencl::DeviceInfo>> devices = opencl::ListDevices();
  if (!devices.ok()) return fmt::format("{}\n{}", text, MessageOf(devices.status()));
  const int usual = opencl::Choose(*devices, std::nullopt)->index;
  for (const opencl::DeviceInfo& each : *devices) {
    text += "\n" + each.ToString() + (each.index == usual ? ", which --device=opencl takes" : "");
  }
  return text;
}

}  // namespace ragtime

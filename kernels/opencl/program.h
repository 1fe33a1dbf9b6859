// The programs in programs/, as the driver is asked to compile them.

#ifndef RAGTIME_KERNELS_OPENCL_PROGRAM_H_
#define RAGTIME_KERNELS_OPENCL_PROGRAM_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/f32/activation.h"
#include "kernels/opencl/memory.h"
#include "kernels/opencl/programs/tables.h"

namespace ragtime::opencl {

struct Program {
  enum class Source {
    kAttention,
    kConvert,
    kConvolution,
    kDepthwise,
    kGather,
    kLayerNorm,
    kMap,
    kPool,
    kReformat,
    kSoftmax,
    kSummarize
  };

  // The files that make it up, in order.
  std::vector<const char*> Texts() const;
  std::string CompilerOptions() const;

  bool operator<(const Program& other) const {
    return std::tie(source, storage, definitions, takes_images) <
           std::tie(other.source, other.storage, other.definitions, other.takes_images);
  }

  Source source;
  Storage storage;
  std::string definitions;    // Those that its file asks for: "-D THREADS=64".
  bool takes_images = false;  // This is for the programs that include operands.cl.
};

inline ActivationArgument ArgumentFor(const kernels::Activation& activation) {
  return {static_cast<int>(activation.function), activation.alpha, activation.beta};
}

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_PROGRAM_H_

// Downloads only what the requests need of a result: one row of it, or its mean or maximum.

#ifndef RAGTIME_ENGINE_EXECUTOR_POOLED_DOWNLOAD_H_
#define RAGTIME_ENGINE_EXECUTOR_POOLED_DOWNLOAD_H_

#include "engine/executor/step_runner.h"

namespace ragtime {

// Takes the place of a ragtime.Download step. `needs` has an entry for each item. An item's result
// is either whole, or has a size of 1 along the axis of its need.
Outputs RunPooledDownload(BatchLayout& layout, const Operands& inputs, Arena& arena,
                          DeviceStream& stream, absl::Span<const Need> needs);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_POOLED_DOWNLOAD_H_

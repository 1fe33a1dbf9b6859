#ifndef RAGTIME_SERVER_HUB_DOWNLOAD_H_
#define RAGTIME_SERVER_HUB_DOWNLOAD_H_

#include "absl/status/status.h"
#include "server/repository/discovery.h"

namespace ragtime::hub {

// Downloads the models whose paths are "[NAME=]hf://...", and moves them from the `paths` to
// `downloaded`. If the hub cannot be reached, a model comes from the cache.
absl::Status DownloadModels(ModelPaths& model_paths);

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_DOWNLOAD_H_

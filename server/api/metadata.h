// What the server says about itself and its models, over gRPC and over HTTP. Each function fills
// the reply of the RPC that it is named after.

#ifndef RAGTIME_SERVER_API_METADATA_H_
#define RAGTIME_SERVER_API_METADATA_H_

#include <set>
#include <string>

#include "inference/service.pb.h"
#include "ragtime/v1/inference.pb.h"
#include "server/server_state.h"

namespace ragtime::metadata {

void ServerMetadata(inference::ServerMetadataResponse& reply);

absl::Status Describe(ServerState& state, const v1::DescribeRequest& request,
                      v1::DescribeResponse& reply);
absl::Status ListModels(ServerState& state, const v1::ListModelsRequest& request,
                        v1::ListModelsResponse& reply);
absl::Status ModelMetadata(ServerState& state, const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& reply);
absl::Status ModelConfig(ServerState& state, const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& reply);
absl::Status ModelStatistics(ServerState& state, const inference::ModelStatisticsRequest& request,
                             inference::ModelStatisticsResponse& reply);

// `on_disk` has the names of the models that the server's folders hold now.
void RepositoryIndex(const Repository& repository, const std::set<std::string>& on_disk,
                     const inference::RepositoryIndexRequest& request,
                     inference::RepositoryIndexResponse& reply);

}  // namespace ragtime::metadata

#endif  // RAGTIME_SERVER_API_METADATA_H_

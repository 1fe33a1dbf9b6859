// What the server says about itself and its models, over gRPC and over HTTP.

#ifndef RAGTIME_SERVER_API_METADATA_H_
#define RAGTIME_SERVER_API_METADATA_H_

#include <set>
#include <string>

#include "inference/service.pb.h"
#include "ragtime/v1/inference.pb.h"
#include "server/server_state.h"

namespace ragtime {

void Report(inference::ServerMetadataResponse& reply);

absl::Status Report(ServerState& state, const v1::DescribeRequest& request,
                    v1::DescribeResponse& reply);
absl::Status Report(ServerState& state, const v1::ListModelsRequest& request,
                    v1::ListModelsResponse& reply);
absl::Status Report(ServerState& state, const inference::ModelMetadataRequest& request,
                    inference::ModelMetadataResponse& reply);
absl::Status Report(ServerState& state, const inference::ModelConfigRequest& request,
                    inference::ModelConfigResponse& reply);
absl::Status Report(ServerState& state, const inference::ModelStatisticsRequest& request,
                    inference::ModelStatisticsResponse& reply);

// `on_disk` has the names of the models that the server's folders hold now.
void ReportIndex(const Repository& repository, const std::set<std::string>& on_disk,
                 const inference::RepositoryIndexRequest& request,
                 inference::RepositoryIndexResponse& reply);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_METADATA_H_

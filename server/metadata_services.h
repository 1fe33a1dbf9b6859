// The calls of both services that only report. Those that compute are left to ComputeService.

#ifndef SERVER_METADATA_SERVICES_H_
#define SERVER_METADATA_SERVICES_H_

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/repository.h"

namespace ragtime {

// ragtime.v1.Inference
std::unique_ptr<grpc::Service> MakeDescribeService(const Repository& repository);

// inference.GRPCInferenceService
std::unique_ptr<grpc::Service> MakeOpenInferenceService(const Repository& repository);

}  // namespace ragtime

#endif  // SERVER_METADATA_SERVICES_H_

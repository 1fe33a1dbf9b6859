#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <optional>

#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using grpc::reflection::v1alpha::ServerReflectionRequest;
using grpc::reflection::v1alpha::ServerReflectionResponse;

// Adds the file, and those that it imports.
void AddFile(const pb::FileDescriptor& file, std::set<std::string>& added,
             ServerReflectionResponse& response) {
  if (!added.emplace(file.name()).second) return;
  pb::FileDescriptorProto description;
  file.CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddFile(*file.dependency(i), added, response);
}

// None of the server's messages has extensions.
ServerReflectionResponse Answer(const ServerReflectionRequest& request,
                                const std::set<std::string>& services) {
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const pb::DescriptorPool& pool = *pb::DescriptorPool::generated_pool();
  const pb::FileDescriptor* file = nullptr;
  if (request.has_file_by_filename()) file = pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }

  if (file != nullptr) {
    std::set<std::string> added;
    AddFile(*file, added, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("the server has no such file or symbol");
  }
  return response;
}

// It reads a question only once the answer to the last one has left.
class ReflectionStream : public SmallCall {
 public:
  ReflectionStream(GrpcCall& call, const std::set<std::string>& services)
      : SmallCall(call, ServerReflectionRequest::default_instance()), services_(services) {}

  void OnAnnounce(int64_t bytes) override {
    if (has_request_) announced_ = bytes;
    SmallCall::OnAnnounce(bytes);
  }
  void OnWritten() override {
    has_request_ = false;
    if (const std::optional<int64_t> bytes = std::exchange(announced_, {})) OnAnnounce(*bytes);
  }
  void OnEnd() override { call_.Finish(absl::OkStatus()); }
  void OnStop() override { call_.Finish(absl::UnavailableError("the server is stopping")); }

 private:
  void OnRequest(const pb::Message& request) override {
    Write(Answer(static_cast<const ServerReflectionRequest&>(request), services_)
              .SerializeAsString());
  }

  const std::set<std::string>& services_;
  std::optional<int64_t> announced_;
};

}  // namespace

MakeHandler Reflection(std::set<std::string> services) {
  services.insert("grpc.reflection.v1alpha.ServerReflection");
  return [services = std::move(services)](GrpcCall& call) {
    return std::make_unique<ReflectionStream>(call, services);
  };
}

}  // namespace ragtime

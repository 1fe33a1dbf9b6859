// Any bytes as an input file of `ragtime predict`, in each of its formats, and as an address.

#include "client/address.h"
#include "client/cli/input_files.h"
#include "client/cli/json_input.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {
namespace {

void CheckFile(std::string_view content) {
  v1::DescribeResponse model;
  v1::Port& input = *model.add_inputs();
  input.set_name("x");
  input.mutable_shape()->add_sizes(-1);
  const std::string path = ScratchFile(content);
  for (const char* datatype : {"UINT8", "FP16", "FP32"}) {
    input.set_datatype(datatype);
    for (const char* format : {"json", "jsonl", "npy"}) {
      client::Request request("model");
      ExpectReason(cli::AddFiles({path}, format, model, request).status());
    }
  }
  model.mutable_texts();
  for (const char* format : {"json", "jsonl", "txt", "csv"}) {
    client::Request request("model");
    ExpectReason(cli::AddFiles({path}, format, model, request).status());
  }
  client::Request request("model");
  cli::Inputs inputs(model, request);
  ExpectReason(cli::AddJsonRecord(std::string(content), "x", inputs));

  const std::string address(content);
  ExpectReason(client::CheckAddress(address));
  client::IsLocal(address);
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckFile(ragtime::fuzz::Text(data, size));
  return 0;
}

// Any bytes as an input file of `ragtime predict`, in each of its formats.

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
  for (const char* format : {"json", "jsonl", "npy"}) {
    client::Request request("model");
    ExpectReason(cli::AddFiles({path}, format, model, request));
  }
  client::Request request("model");
  ExpectReason(cli::AddJsonRecord(std::string(content), "x", request));
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckFile(ragtime::fuzz::Text(data, size));
  return 0;
}

// Mutations that keep a protobuf message well formed, so that the fuzzers get past the parser.

#ifndef RAGTIME_TESTS_FUZZ_MUTATE_H_
#define RAGTIME_TESTS_FUZZ_MUTATE_H_

#include <google/protobuf/message.h>

#include <cstdint>
#include <string>
#include <vector>

// libFuzzer's own mutations, of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ragtime::fuzz {

// Changes, adds, copies or removes a few fields at any depth. New text comes from elsewhere in the
// message, which rewires whatever is linked by name, or from `words`.
void Mutate(google::protobuf::Message& message, unsigned seed,
            const std::vector<std::string>& words = {});

// For LLVMFuzzerCustomMutator: the same on the encoding of a message of this type. Some of the
// time it mutates the bytes instead.
size_t MutateEncoded(google::protobuf::Message& scratch, uint8_t* data, size_t size,
                     size_t max_size, unsigned seed, const std::vector<std::string>& words = {});

}  // namespace ragtime::fuzz

#endif  // RAGTIME_TESTS_FUZZ_MUTATE_H_

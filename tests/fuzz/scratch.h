// What the fuzzers share.

#ifndef RAGTIME_TESTS_FUZZ_SCRATCH_H_
#define RAGTIME_TESTS_FUZZ_SCRATCH_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime::fuzz {

inline std::string_view Text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// The path of a file with this content, until the next call. It lies in memory.
std::filesystem::path ScratchFile(std::string_view content);

// These are what seeds.py leaves in the folder that RAGTIME_FUZZ_FOLDER names: models to serve, and
// the names that occur in the seeds of the target that is running.
std::filesystem::path ModelFolder();
const std::vector<std::string>& Words(const std::string& target);

// Ends the process, as a finding, unless a promise `holds`.
void Expect(bool holds, std::string_view promise);

// Anything may be refused, but only for a reason that a user can be given.
void ExpectReason(const absl::Status& status);

}  // namespace ragtime::fuzz

#endif  // RAGTIME_TESTS_FUZZ_SCRATCH_H_

#ifndef RAGTIME_TESTS_FAKE_ROOT_H_
#define RAGTIME_TESTS_FAKE_ROOT_H_

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace ragtime {

// A temporary folder that stands in for "/", with a line of text in each of its files.
class FakeRoot {
 public:
  using Files = std::map<std::string, std::string>;

  explicit FakeRoot(const Files& files) {
    for (const auto& [name, text] : files) {
      std::filesystem::create_directories((path_ / name).parent_path());
      std::ofstream(path_ / name) << text << '\n';
    }
  }
  FakeRoot(const FakeRoot&) = delete;
  ~FakeRoot() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  const std::filesystem::path path_ = testing::TempDir() + "root" + std::to_string(getpid());
};

}  // namespace ragtime

#endif  // RAGTIME_TESTS_FAKE_ROOT_H_

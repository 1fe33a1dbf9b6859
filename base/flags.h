// What the two programs' command lines share.

#ifndef RAGTIME_BASE_FLAGS_H_
#define RAGTIME_BASE_FLAGS_H_

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace ragtime {

// Lets RAGTIME_GRPC_PORT stand for --grpc-port, and so on.
inline void ReadFromEnvironment(CLI::Option* option) {
  std::string name = "RAGTIME_" + option->get_single_name();
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  option->envname(name);
}

// An exit status, if help or an error has been printed.
inline std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

// For sizes such as 512MiB or 2GB.
inline CLI::Option* TakeBytes(CLI::Option* option, int64_t most) {
  return option->check(CLI::Range(int64_t{1}, most).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
}

}  // namespace ragtime

#endif  // RAGTIME_BASE_FLAGS_H_

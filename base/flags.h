// What the two programs' command lines share.

#ifndef RAGTIME_BASE_FLAGS_H_
#define RAGTIME_BASE_FLAGS_H_

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

namespace ragtime {

// Lets RAGTIME_GRPC_PORT stand for --grpc-port, and so on. The flag wins over the variable.
//
// The option must belong to the program and not to a subcommand. CLI11 reads the variables of all
// subcommands, chosen or not, and an unchosen one would overwrite what the flag said.
inline void ReadFromEnvironment(CLI::Option* option) {
  std::string name = "RAGTIME_" + option->get_single_name();
  for (char& letter : name) letter = letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  option->envname(name);
}

// CLI11 takes "--flag=" for "--flag", which would turn a switch on or swallow the next argument.
inline void ThrowIfValueIsMissing(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "--") return;
    if (argument.starts_with("--") && argument.find('=') == argument.size() - 1) {
      throw CLI::ValidationError(argument.substr(0, argument.size() - 1) +
                                 " is empty. Give it a value, or leave it out");
    }
  }
}

// CLI11 takes an empty variable for one that is not set, so this looks at the variable itself.
inline void ThrowIfEmpty(const CLI::Option& option) {
  if (option.count() == 0 && std::getenv(option.get_envname().c_str()) != nullptr) {
    throw CLI::ValidationError(option.get_envname() + " is empty. Give it a value, or unset it");
  }
  if (option.count() > 0 && option.results().back().empty()) {
    throw CLI::ValidationError(option.get_name() + " is empty. Give it a value, or leave it out");
  }
}

// Returns an exit status if help or an error has been printed.
//
// `never_empty` names the flags, such as "--token-file", that are refused if they or their
// variables are given but empty. That is what a template leaves when its value is missing.
inline std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv,
                                     const std::vector<std::string>& never_empty = {}) {
  try {
    ThrowIfValueIsMissing({argv, argv + argc});
    app.parse(argc, argv);
    for (const std::string& flag : never_empty) ThrowIfEmpty(*app.get_option(flag));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

// For sizes such as 512MiB or 2GB.
inline CLI::Option* TakeBytes(CLI::Option* option, int64_t most, int64_t least = 1) {
  return option->check(CLI::Range(least, most).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
}

}  // namespace ragtime

#endif  // RAGTIME_BASE_FLAGS_H_

#include "engine/text/tokenizer/decoders.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/utf8.h"
#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/stages.h"

namespace ragtime::text {
namespace {

using Strings = std::vector<std::string>;

// `rewrite(token, is_first, is_last)` changes one token.
template <typename Rewrite>
Decoder EachToken(Rewrite rewrite) {
  return [=](Strings& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i) rewrite(tokens[i], i == 0, i + 1 == tokens.size());
    return absl::OkStatus();
  };
}

Decoder JoinWith(const char* separator) {
  return [=](Strings& tokens) {
    tokens = {absl::StrJoin(tokens, separator)};
    return absl::OkStatus();
  };
}

// Takes out the spaces that cutting English into words has left.
void CleanUp(std::string& token) {
  for (const std::string_view ending :
       {".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re"}) {
    const std::string spaced = fmt::format(" {}", ending);
    absl::StrReplaceAll({{spaced, absl::StripAsciiWhitespace(spaced)}}, &token);
  }
  absl::StrReplaceAll({{" do not", " don't"}}, &token);
}

Decoder ReadWordPieceDecoder(JsonValue spec) {
  return EachToken([prefix = spec["prefix"].StringOr("##"), cleans = spec["cleanup"].BoolOr(true)](
                       std::string& token, bool is_first, bool /*is_last*/) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
    if (cleans) CleanUp(token);
  });
}

// A token with a character that stands for no byte, such as an added one, stays as it is.
std::string FromByteLevel(const std::string& token) {
  static constexpr auto kBytePlusOne = [] {
    std::array<int, 512> table = {};
    for (int byte = 0; byte < 256; ++byte) table[CharacterForByte(byte)] = byte + 1;
    return table;
  }();
  std::string bytes;
  bool has_only_bytes = true;
  ForEachCharacter(token, Whole(token), [&](Character each) {
    has_only_bytes &= each.code < kBytePlusOne.size() && kBytePlusOne[each.code] != 0;
    if (has_only_bytes) bytes += static_cast<char>(kBytePlusOne[each.code] - 1);
  });
  return has_only_bytes ? bytes : token;
}

absl::Status DecodeByteLevel(Strings& tokens) {
  std::string text;
  for (const std::string& token : tokens) text += FromByteLevel(token);
  tokens = {RepairUtf8(text)};
  return absl::OkStatus();
}

bool IsByteToken(const std::string& token) {
  return token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
         absl::ascii_isxdigit(token[3]) && absl::ascii_isxdigit(token[4]);
}

// Joins each run of tokens like "<0xE2>". If the run is not UTF-8, each of them becomes U+FFFD.
absl::Status DecodeByteFallback(Strings& tokens) {
  Strings result;
  std::string run;
  const auto end_run = [&] {
    if (!IsUtf8(run)) {
      result.resize(result.size() + run.size(), "\uFFFD");
    } else if (!run.empty()) {
      result.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (IsByteToken(token)) {
      run += RawBytes(token);
      continue;
    }
    end_run();
    result.push_back(std::move(token));
  }
  end_run();
  tokens = std::move(result);
  return absl::OkStatus();
}

Decoder ReadMetaspaceDecoder(JsonValue spec) {
  const Metaspace options(spec);
  return EachToken([=](std::string& token, bool is_first, bool /*is_last*/) {
    const bool was_added = is_first && options.prepend != Metaspace::Prepend::kNever;
    absl::StrReplaceAll({{Utf8Of(options.replacement), was_added ? "" : " "}}, &token);
  });
}

Decoder ReadWordEnds(JsonValue spec) {
  return EachToken([suffix = spec["suffix"].String()](std::string& token, bool, bool is_last) {
    absl::StrReplaceAll({{suffix, is_last ? "" : " "}}, &token);
  });
}

Decoder ReadStripDecoder(JsonValue spec) {
  return EachToken([content = Utf8Of(ReadCharacter(spec["content"])),
                    leading = spec["start"].Int(0),
                    trailing = spec["stop"].Int(0)](std::string& token, bool, bool) {
    std::string_view kept = token;
    for (int64_t i = 0; i < leading && kept.starts_with(content); ++i)
      kept.remove_prefix(content.size());
    for (int64_t i = 0; i < trailing && kept.ends_with(content); ++i)
      kept.remove_suffix(content.size());
    token = std::string(kept);
  });
}

Decoder ReadReplaceDecoder(JsonValue spec) {
  return [pattern = Pattern(spec["pattern"]), content = spec["content"].String()](Strings& tokens) {
    for (std::string& token : tokens) {
      RAGTIME_ASSIGN_OR_RETURN(const std::vector<Span> matches,
                               pattern.FindAll(token, Whole(token)));
      std::string result;
      int32_t done = 0;
      for (const Span match : matches) {
        result.append(token, done, match.begin - done).append(content);
        done = match.end;
      }
      token = result.append(token, done);
    }
    return absl::OkStatus();
  };
}

}  // namespace

std::string RawBytes(const std::string& token) {
  if (!IsByteToken(token)) return FromByteLevel(token);
  return {static_cast<char>(std::stoi(token.substr(3, 2), nullptr, 16))};
}

std::vector<Decoder> ReadDecoders(JsonValue spec) {
  if (spec.is_null()) return {JoinWith(" ")};
  std::vector<Decoder> stages;
  ForEachStage(spec, "decoders", [&](const std::string& type, JsonValue stage) {
    if (type == "WordPiece") {
      stages.push_back(ReadWordPieceDecoder(stage));
    } else if (type == "ByteLevel") {
      stages.emplace_back(DecodeByteLevel);
    } else if (type == "ByteFallback") {
      stages.emplace_back(DecodeByteFallback);
    } else if (type == "Metaspace") {
      stages.push_back(ReadMetaspaceDecoder(stage));
    } else if (type == "BPEDecoder") {
      stages.push_back(ReadWordEnds(stage));
    } else if (type == "Fuse") {
      stages.push_back(JoinWith(""));
    } else if (type == "Strip") {
      stages.push_back(ReadStripDecoder(stage));
    } else if (type == "Replace") {
      stages.push_back(ReadReplaceDecoder(stage));
    } else {
      return false;
    }
    return true;
  });
  return stages;
}

}  // namespace ragtime::text

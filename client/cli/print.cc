#include "client/cli/print.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "client/cli/npy.h"

namespace ragtime::cli {
namespace {

using Sizes = absl::Span<const int64_t>;

std::string ListOf(Sizes sizes) { return "[" + absl::StrJoin(sizes, ", ") + "]"; }

std::string ToJson(const auto& value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int64_t Count(Sizes shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

// The strings of an output are printed from an array of views.
constexpr ElementType kStringType = {
    "BYTES", "", sizeof(std::string_view), [](const char* element, int /*digits*/) {
      return ToJson(*reinterpret_cast<const std::string_view*>(element));
    }};

// An output's elements, or those of its first sequence without the padding.
struct Elements {
  static absl::StatusOr<Elements> Of(const client::Output& output, bool only_first = false) {
    const std::string& datatype = output.message().datatype();
    if (datatype == kStringType.datatype) {
      RAGTIME_ASSIGN_OR_RETURN(const auto views,
                               only_first ? output.UnpaddedStrings(0) : output.Strings());
      return Elements{kStringType, std::string(reinterpret_cast<const char*>(views.data()),
                                               views.size() * kStringType.bytes)};
    }
    const ElementType* type = ElementType::Named(datatype);
    if (type == nullptr)
      return Unsupported("output {:?} has the unknown type {:?}", output.name(), datatype);
    return Elements{*type, only_first ? output.UnpaddedBytes(0) : output.message().data()};
  }

  ElementType type;
  std::string bytes;
};

std::vector<int64_t> MaskShape(const client::Output& output) {
  return {output.shape()[0], output.shape()[output.message().sequence_axis()]};
}

std::string MaskPicture(absl::Span<const bool> mask) {
  constexpr size_t kMostSteps = 32;
  std::string picture;
  for (const bool real : mask.first(std::min(mask.size(), kMostSteps))) picture += real ? '1' : '0';
  return mask.size() > kMostSteps ? picture + "..." : picture;
}

// Returns a JSON array with an entry for each sequence, which is null if its record had no id.
std::string ListOf(const Ids& ids, const client::Prediction& prediction) {
  const auto& outputs = prediction.outputs();
  std::vector<std::string> list(outputs.empty() ? prediction.spans().size() : outputs[0].shape()[0],
                                "null");
  for (const auto& [sequence, id] : ids) {
    if (sequence < std::ssize(list)) list[sequence] = id;
  }
  return "[" + absl::StrJoin(list, ",") + "]";
}

std::string JsonOf(const v1::Spans& spans) {
  const auto write = [](std::string* to, const v1::Span& span) {
    *to += fmt::format(R"({{"label":{},"score":{},"text":{},"start":{},"end":{},"in_pair":{}}})",
                       ToJson(span.label()),
                       std::isnan(span.score()) ? "null" : fmt::format("{}", span.score()),
                       ToJson(span.text()), span.start(), span.end(), span.in_pair());
  };
  return "[" + absl::StrJoin(spans.spans(), ",", write) + "]";
}

// Returns a JSON array with the spans of each text.
std::string SpansOf(const google::protobuf::RepeatedPtrField<v1::Spans>& all) {
  const auto write = [](std::string* to, const v1::Spans& spans) { *to += JsonOf(spans); };
  return "[" + absl::StrJoin(all, ",", write) + "]";
}

void PrintRows(const client::Output& output, const Elements& elements, const Ids& ids,
               std::FILE* to) {
  constexpr int64_t kMostValues = 6;
  const int64_t count = output.shape()[0];
  const int64_t slot = Count(output.shape().subspan(1));
  const size_t steps = output.mask().size() / count;
  const size_t mask_width =
      steps > 0 ? std::max<size_t>(MaskPicture(output.mask().first(steps)).size(), 4) + 2 : 0;
  size_t id_width = 0;
  for (const auto& [sequence, id] : ids) id_width = std::max({id_width, id.size() + 2, size_t{4}});
  fmt::print(to, "  {:<10}{:<{}}{:<16}{:<{}}values\n", "sequence", ids.empty() ? "" : "id",
             id_width, "shape", steps > 0 ? "mask" : "", mask_width);
  for (int i = 0; i < count; ++i) {
    fmt::print(to, "  {:<10}{:<{}}{:<16}{:<{}}", i, ids.contains(i) ? ids.at(i) : "", id_width,
               ListOf(output.UnpaddedShape(i)) + " ",
               MaskPicture(output.mask().subspan(i * steps, steps)), mask_width);
    std::vector<std::string> values;
    for (int64_t j = 0; j < std::min(slot, kMostValues); ++j) {
      values.push_back(
          elements.type.format(&elements.bytes[(i * slot + j) * elements.type.bytes], 4));
    }
    fmt::print(to, "{}{}\n", absl::StrJoin(values, " "), slot > kMostValues ? " ..." : "");
  }
}

void PrintNested(const ElementType& type, const char* data, Sizes shape, std::FILE* to) {
  if (shape.empty()) {
    const std::string text = type.format(data, 0);
    std::fputs(text.ends_with("nan") || text.ends_with("inf") ? "null" : text.c_str(), to);
    return;
  }
  std::fputc('[', to);
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) std::fputc(',', to);
    PrintNested(type, data + i * Count(shape.subspan(1)) * type.bytes, shape.subspan(1), to);
  }
  std::fputc(']', to);
}

// Writes the two parts one after the other, and prints the path.
absl::Status WriteFile(const std::string& path, const std::string& start, const std::string& rest,
                       std::FILE* to) {
  if (!(std::ofstream(path, std::ios::binary) << start << rest << std::flush)) {
    return Invalid("cannot write {:?}: {}", path, std::generic_category().message(errno));
  }
  fmt::print(to, "{}\n", path);
  return absl::OkStatus();
}

}  // namespace

absl::Status PrintTable(const client::Prediction& prediction, const Ids& ids, std::FILE* to) {
  for (const client::Output& output : prediction.outputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const Elements elements, Elements::Of(output));
    fmt::print(to, "output {:?}: {} {}\n", output.name(), elements.type.datatype,
               ListOf(output.shape()));
    PrintRows(output, elements, ids, to);
  }
  for (int text = 0; text < prediction.spans().size(); ++text) {
    for (const v1::Span& span : prediction.spans()[text].spans()) {
      fmt::print(to, "text {}: {:?} is {:?} ({:.3f}), at {} to {}{}\n", text, span.text(),
                 span.label(), span.score(), span.start(), span.end(),
                 span.in_pair() ? " of the second text" : "");
    }
  }
  for (int text = 0; text < prediction.attributions().size(); ++text) {
    for (const v1::Span& span : prediction.attributions()[text].spans())
      fmt::print(to, "text {}: {:+.4f} from {:?}\n", text, span.score(), span.text());
  }
  for (const std::string& name : prediction.FilledInputs()) {
    fmt::print(to, "input {:?} was left out, and filled in\n", name);
  }
  return absl::OkStatus();
}

absl::Status PrintJson(const client::Prediction& prediction, const Ids& ids, std::FILE* to) {
  fmt::print(to, R"({{"model":{},"version":{},"filled_inputs":{},)", ToJson(prediction.model()),
             ToJson(prediction.version()), ToJson(prediction.FilledInputs()));
  if (!ids.empty()) fmt::print(to, R"("ids":{},)", ListOf(ids, prediction));
  if (!prediction.spans().empty()) fmt::print(to, R"("spans":{},)", SpansOf(prediction.spans()));
  if (!prediction.attributions().empty())
    fmt::print(to, R"("attributions":{},)", SpansOf(prediction.attributions()));
  std::fputs(R"("outputs":{)", to);
  for (const char* comma = ""; const client::Output& output : prediction.outputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const Elements elements, Elements::Of(output));
    std::vector<Sizes> shapes;
    for (const v1::Shape& shape : output.message().sequence_shapes()) {
      shapes.emplace_back(shape.sizes());
    }
    fmt::print(to, R"({}{}:{{"datatype":"{}","shape":{},"sequence_shapes":{},"values":)", comma,
               ToJson(output.name()), elements.type.datatype, ToJson(output.shape()),
               ToJson(shapes));
    comma = ",";
    PrintNested(elements.type, elements.bytes.data(), output.shape(), to);
    if (output.message().sequence_axis() > 0) {
      fmt::print(to, R"(,"lengths":{},"mask":)", ToJson(output.Lengths()));
      PrintNested(*ElementType::Named("BOOL"), output.message().mask().data(), MaskShape(output),
                  to);
    }
    std::fputc('}', to);
  }
  std::fputs("}}\n", to);
  return absl::OkStatus();
}

absl::Status PrintJsonLine(int64_t line, const absl::StatusOr<client::Prediction>& prediction,
                           const Ids& ids, std::FILE* to) {
  fmt::print(to, R"({{"line":{},)", line);
  if (ids.contains(0)) fmt::print(to, R"("id":{},)", ids.at(0));
  if (!prediction.ok()) {
    fmt::print(to, "\"error\":{}}}\n", ToJson(MessageOf(prediction.status())));
    return absl::OkStatus();
  }
  if (!prediction->spans().empty())
    fmt::print(to, R"("spans":{},)", JsonOf(prediction->spans()[0]));
  if (!prediction->attributions().empty())
    fmt::print(to, R"("attributions":{},)", JsonOf(prediction->attributions()[0]));
  std::fputs(R"("outputs":{)", to);
  for (const char* comma = ""; const client::Output& output : prediction->outputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const Elements elements, Elements::Of(output, /*only_first=*/true));
    fmt::print(to, "{}{}:", comma, ToJson(output.name()));
    comma = ",";
    PrintNested(elements.type, elements.bytes.data(), output.UnpaddedShape(0), to);
  }
  std::fputs("}}\n", to);
  return absl::OkStatus();
}

absl::Status WriteNpyFiles(const client::Prediction& prediction, const Ids& ids,
                           const std::filesystem::path& folder, std::FILE* to) {
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(folder, reported_by_the_write);
  std::set<std::string> written;
  const auto write = [&](const std::string& name, const ElementType& type, Sizes shape,
                         const std::string& data) {
    const std::string path = folder / (absl::StrReplaceAll(name, {{"/", "_"}}) + ".npy");
    if (type.numpy.empty()) return Unsupported("NumPy has no type for {}", type.datatype);
    if (!written.insert(path).second) return Invalid("two outputs would both be {:?}", path);
    return WriteFile(path, NpyHeader(type, shape), data, to);
  };
  for (const client::Output& output : prediction.outputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const Elements elements, Elements::Of(output));
    RAGTIME_RETURN_IF_ERROR(write(output.name(), elements.type, output.shape(), elements.bytes));
    if (output.message().sequence_axis() == 0) continue;
    RAGTIME_RETURN_IF_ERROR(write(output.name() + ".mask", *ElementType::Named("BOOL"),
                                  MaskShape(output), output.message().mask()));
  }
  if (!prediction.spans().empty())
    RAGTIME_RETURN_IF_ERROR(
        WriteFile(folder / "spans.json", SpansOf(prediction.spans()), "\n", to));
  if (!prediction.attributions().empty()) {
    RAGTIME_RETURN_IF_ERROR(
        WriteFile(folder / "attributions.json", SpansOf(prediction.attributions()), "\n", to));
  }
  if (ids.empty()) return absl::OkStatus();
  return WriteFile(folder / "ids.json", ListOf(ids, prediction), "\n", to);
}

}  // namespace ragtime::cli

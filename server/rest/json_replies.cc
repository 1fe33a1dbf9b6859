#include "server/rest/json_replies.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/json/writer.h"

namespace ragtime {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

// `index` is ignored unless the field is repeated.
std::string ValueOf(const pb::Message& message, const Field* field, int index = 0) {
  const pb::Reflection& fields = *message.GetReflection();
#define RAGTIME_GET(Type)                                                 \
  (field->is_repeated() ? fields.GetRepeated##Type(message, field, index) \
                        : fields.Get##Type(message, field))
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return std::to_string(RAGTIME_GET(Int32));
    case Field::CPPTYPE_INT64:
      return std::to_string(RAGTIME_GET(Int64));
    case Field::CPPTYPE_UINT32:
      return std::to_string(RAGTIME_GET(UInt32));
    case Field::CPPTYPE_UINT64:
      return std::to_string(RAGTIME_GET(UInt64));
    case Field::CPPTYPE_FLOAT:
      return JsonNumber(RAGTIME_GET(Float));
    case Field::CPPTYPE_DOUBLE:
      return JsonNumber(RAGTIME_GET(Double));
    case Field::CPPTYPE_BOOL:
      return RAGTIME_GET(Bool) ? "true" : "false";
    case Field::CPPTYPE_ENUM:
      return JsonString(RAGTIME_GET(Enum)->name());
    case Field::CPPTYPE_STRING:
      return JsonString(RAGTIME_GET(String));
    default:
      return JsonOf(RAGTIME_GET(Message));
  }
#undef RAGTIME_GET
}

std::string EntryOf(const pb::Message& entry) {
  const std::string key = ValueOf(entry, entry.GetDescriptor()->map_key());
  return (key.starts_with('"') ? key : JsonString(key)) + ":" +
         ValueOf(entry, entry.GetDescriptor()->map_value());
}

std::string ValuesOf(const pb::Message& message, const Field* field) {
  const pb::Reflection& fields = *message.GetReflection();
  std::vector<std::string> values(fields.FieldSize(message, field));
  for (int i = 0; i < std::ssize(values); ++i) {
    values[i] = field->is_map() ? EntryOf(fields.GetRepeatedMessage(message, field, i))
                                : ValueOf(message, field, i);
  }
  const std::string list = absl::StrJoin(values, ",");
  return field->is_map() ? "{" + list + "}" : "[" + list + "]";
}

}  // namespace

Reply JsonList(int64_t size, int64_t held_bytes,
               std::function<void(int64_t index, std::string& to)> write) {
  return Between("[",
                 InPieces(size, held_bytes,
                          [write = std::move(write)](int64_t index, std::string& to) {
                            if (index > 0) to += ',';
                            write(index, to);
                          }),
                 "]");
}

Reply JsonLists(const std::vector<int64_t>& sizes, int64_t held_bytes,
                std::function<void(int64_t list, int64_t index, std::string& to)> write) {
  // The place of each list's first value among all values. An empty list takes one place.
  std::vector<int64_t> starts = {0};
  for (const int64_t size : sizes) starts.push_back(starts.back() + std::max<int64_t>(size, 1));
  return JsonList(starts.back(), held_bytes,
                  [sizes, starts, write = std::move(write)](int64_t place, std::string& to) {
                    const int64_t list =
                        std::ranges::upper_bound(starts, place) - starts.begin() - 1;
                    if (place == starts[list]) to += '[';
                    if (sizes[list] > 0) write(list, place - starts[list], to);
                    if (place + 1 == starts[list + 1]) to += ']';
                  });
}

Reply Between(std::string before, Reply middle, std::string after) {
  Reply reply(std::move(before));
  reply.Append(std::move(middle));
  reply.Append(Reply(std::move(after)));
  return reply;
}

std::string JsonMembers(const pb::Message& message) {
  std::vector<std::string> members;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    members.push_back(JsonString(field->name()) + ":" +
                      (field->is_repeated() ? ValuesOf(message, field) : ValueOf(message, field)));
  }
  return absl::StrJoin(members, ",");
}

}  // namespace ragtime

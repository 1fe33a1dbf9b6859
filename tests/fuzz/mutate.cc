#include "tests/fuzz/mutate.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "tests/random.h"

namespace ragtime::fuzz {
namespace {

namespace pb = google::protobuf;
using Field = pb::FieldDescriptor;

class Mutator {
 public:
  Mutator(pb::Message& message, Random& random, const std::vector<std::string>& words)
      : random_(random), words_(words) {
    Collect(message);
  }

  void MutateOnce() {
    const int64_t choice = random_.Int(0, 9);
    if (choice == 0 || (leaves_.empty() && choice > 2) || places_.empty()) {
      pb::Message& message = *Pick(messages_);
      const pb::Descriptor& type = *message.GetDescriptor();
      if (type.field_count() == 0) return;
      return Change(
          {&message, type.field(static_cast<int>(random_.Int(0, type.field_count() - 1)))});
    }
    if (choice == 1) return Remove(Pick(places_));
    if (choice == 2) return Repeat(Pick(places_));
    Change(Pick(leaves_));
  }

 private:
  static constexpr int kNew = -1;

  struct Place {
    pb::Message* message;
    const Field* field;
    int index = kNew;  // In a repeated field.
  };

  template <typename List>
  const typename List::value_type& Pick(const List& list) {
    return list[random_.Int(0, std::ssize(list) - 1)];
  }

  // A long list of numbers counts as one place, or weights would draw all the changes.
  void Collect(pb::Message& message) {
    messages_.push_back(&message);
    const pb::Reflection& in = *message.GetReflection();
    std::vector<const Field*> fields;
    in.ListFields(message, &fields);
    for (const Field* field : fields) {
      const bool repeated = field->is_repeated();
      const int count = repeated ? in.FieldSize(message, field) : 1;
      const bool sampled = count > 4 && field->is_packable();
      for (int i = 0; i < (sampled ? 1 : count); ++i) {
        const Place place = {&message, field,
                             sampled ? static_cast<int>(random_.Int(0, count - 1)) : i};
        places_.push_back(place);
        if (field->message_type() != nullptr) {
          Collect(repeated ? *in.MutableRepeatedMessage(&message, field, i)
                           : *in.MutableMessage(&message, field));
          continue;
        }
        leaves_.push_back(place);
        if (field->cpp_type() == Field::CPPTYPE_STRING) texts_.push_back(place);
      }
    }
  }

  static std::string TextAt(const Place& at) {
    const pb::Reflection& in = *at.message->GetReflection();
    if (!at.field->is_repeated()) return in.GetString(*at.message, at.field);
    return at.index == kNew ? "" : in.GetRepeatedString(*at.message, at.field, at.index);
  }

  // Mostly small, so that shapes and axes stay plausible, or else at the edge of some type.
  int64_t Integer(int64_t old) {
    const auto near = [&](uint64_t x) { return static_cast<int64_t>(x + random_.Int(-1, 1)); };
    const int64_t choice = random_.Int(0, 9);
    if (choice < 2) return near(old);
    if (choice < 7) return random_.Int(-2, choice < 6 ? 6 : 70);
    const uint64_t power = uint64_t{1}
                           << Pick(std::array{7, 8, 12, 15, 16, 20, 24, 30, 31, 32, 62, 63});
    return near(random_.Int(0, 3) == 0 ? -power : power);
  }

  double Real() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (random_.Coin()) return static_cast<double>(Integer(0)) / Pick(std::array{1, 1, 2, 10});
    return Pick(std::array<double, 8>{0, NAN, kInfinity, -kInfinity, 1e-40, 1e-9, 3e38, -3e38});
  }

  // Raw data mostly keeps its length, and has one element changed.
  std::string Text(const Place& at) {
    std::string text = TextAt(at);
    if (at.field->name().find("raw_") == 0 || at.field->name() == "data") {
      const auto put = [&](auto value) {
        const auto count = static_cast<int64_t>(text.size() / sizeof value);
        if (count > 0)
          std::memcpy(&text[random_.Int(0, count - 1) * sizeof value], &value, sizeof value);
      };
      const int64_t choice = random_.Int(0, 7);
      if (choice < 4) put(Integer(0));
      if (choice == 4) put(static_cast<int32_t>(Integer(0)));
      if (choice == 5 || choice == 6) put(static_cast<float>(Real()));
      if (choice == 7) text.resize(random_.Int(0, 8) * 4);
      return text;
    }
    std::vector<Place> kin;
    std::ranges::copy_if(texts_, std::back_inserter(kin),
                         [&](const Place& other) { return other.field == at.field; });
    const int64_t choice = random_.Int(0, 9);
    if (choice < 3 && !words_.empty()) return Pick(words_);
    if (choice < 6 && !kin.empty()) return TextAt(Pick(kin));
    if (choice < 8 && !texts_.empty()) return TextAt(Pick(texts_));
    if (choice == 8) return "";
    const size_t size = text.size();
    text.resize(size + 8);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  void Change(const Place& at) {
    const pb::Reflection& in = *at.message->GetReflection();
    const auto put = [&](auto value, auto set, auto set_repeated, auto add) {
      if (!at.field->is_repeated()) return (in.*set)(at.message, at.field, value);
      if (at.index == kNew) return (in.*add)(at.message, at.field, value);
      (in.*set_repeated)(at.message, at.field, at.index, value);
    };
#define RAGTIME_PUT(Type, value)                                             \
  put(value, &pb::Reflection::Set##Type, &pb::Reflection::SetRepeated##Type, \
      &pb::Reflection::Add##Type)
    switch (at.field->cpp_type()) {
      case Field::CPPTYPE_INT32:
        return RAGTIME_PUT(Int32,
                           static_cast<int32_t>(random_.Coin() ? random_.Int(0, 16) : Integer(0)));
      case Field::CPPTYPE_UINT32:
        return RAGTIME_PUT(UInt32, static_cast<uint32_t>(Integer(0)));
      case Field::CPPTYPE_INT64:
        return RAGTIME_PUT(
            Int64,
            Integer(!at.field->is_repeated() ? in.GetInt64(*at.message, at.field)
                    : at.index == kNew       ? 0
                                       : in.GetRepeatedInt64(*at.message, at.field, at.index)));
      case Field::CPPTYPE_UINT64:
        return RAGTIME_PUT(UInt64, static_cast<uint64_t>(Integer(0)));
      case Field::CPPTYPE_FLOAT:
        return RAGTIME_PUT(Float, static_cast<float>(Real()));
      case Field::CPPTYPE_DOUBLE:
        return RAGTIME_PUT(Double, Real());
      case Field::CPPTYPE_BOOL:
        return RAGTIME_PUT(Bool, random_.Coin());
      case Field::CPPTYPE_STRING:
        return RAGTIME_PUT(String, Text(at));
      case Field::CPPTYPE_ENUM: {
        const pb::EnumDescriptor& type = *at.field->enum_type();
        return RAGTIME_PUT(Enum,
                           type.value(static_cast<int>(random_.Int(0, type.value_count() - 1))));
      }
      case Field::CPPTYPE_MESSAGE:
        at.field->is_repeated() ? in.AddMessage(at.message, at.field)
                                : in.MutableMessage(at.message, at.field);
    }
#undef RAGTIME_PUT
  }

  static void Remove(const Place& at) {
    const pb::Reflection& in = *at.message->GetReflection();
    if (!at.field->is_repeated()) return in.ClearField(at.message, at.field);
    for (int i = at.index + 1; i < in.FieldSize(*at.message, at.field); ++i)
      in.SwapElements(at.message, at.field, i - 1, i);
    in.RemoveLast(at.message, at.field);
  }

  // A list gets one more element: a copy of a message, or a new value.
  void Repeat(const Place& at) {
    if (!at.field->is_repeated() || at.field->message_type() == nullptr)
      return Change({at.message, at.field});
    const pb::Reflection& in = *at.message->GetReflection();
    pb::Message& copy = *in.AddMessage(at.message, at.field);
    copy.CopyFrom(in.GetRepeatedMessage(*at.message, at.field, at.index));
  }

  Random& random_;
  const std::vector<std::string>& words_;
  std::vector<pb::Message*> messages_;
  std::vector<Place> places_, leaves_, texts_;
};

}  // namespace

void Mutate(pb::Message& message, unsigned seed, const std::vector<std::string>& words) {
  Random random(seed);
  do {
    Mutator(message, random, words).MutateOnce();
  } while (random.Int(0, 2) == 0);
}

size_t MutateEncoded(pb::Message& scratch, uint8_t* data, size_t size, size_t max_size,
                     unsigned seed, const std::vector<std::string>& words) {
  if (seed % 16 == 0 || !scratch.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, max_size);
  Mutate(scratch, seed, words);
  const bool fits = scratch.SerializeToArray(data, static_cast<int>(max_size));
  return fits ? scratch.ByteSizeLong() : size;
}

}  // namespace ragtime::fuzz

#ifndef RAGTIME_SERVER_CORE_WIRE_MESSAGE_H_
#define RAGTIME_SERVER_CORE_WIRE_MESSAGE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Descriptor;
class FieldDescriptor;
}  // namespace google::protobuf

namespace ragtime {

// A protobuf message as it arrives, before it is parsed. A large message is mostly tensors, in
// fields of type bytes. Each of those is cut out as it arrives, into a string of its own, which the
// parsed message and then the tensor take over without a copy.
class WireMessage {
 public:
  // A place among the other fields where something was cut out.
  struct Cut {
    size_t offset;  // In fields().
    // This is a field of type bytes, or else the start of a large field of a message's type. It is
    // null for the end of such a message.
    const google::protobuf::FieldDescriptor* field;
    std::string contents;  // Of a field of type bytes.
  };

  WireMessage() = default;
  // It will take at most twice `size` of memory. If `type` is null, nothing is cut out.
  WireMessage(int64_t size, const google::protobuf::Descriptor* type);
  // Takes a whole message, such as the body of an HTTP request. Nothing is cut out.
  explicit WireMessage(std::string whole)
      : size_(std::ssize(whole)), received_(size_), fields_(std::move(whole)) {}

  int64_t size() const { return size_; }
  int64_t missing() const { return size_ - received_; }
  // Takes the next bytes, of which there may be at most missing().
  void Append(std::string_view bytes);
  // Frees the memory.
  void Clear();

  // Whether the search for large fields has shown that the message cannot be parsed.
  bool is_malformed() const { return is_malformed_; }
  // All that was not cut out. Between two cuts lie whole fields of one message.
  std::string_view fields() const { return fields_; }
  const std::vector<Cut>& cuts() const { return cuts_; }
  std::vector<Cut>& cuts() { return cuts_; }

 private:
  struct OpenMessage {
    const google::protobuf::Descriptor* type;
    int64_t end;
  };

  // Decides where the field's contents go, once `header_` has its tag and any length.
  void ReadHeader();
  // Returns whether the field's header is to be left out of `fields_`.
  bool CutIfLarge(int number, int64_t length);
  void AddToFields(std::string_view bytes);

  int64_t size_ = 0;
  int64_t received_ = 0;
  std::string fields_;
  std::vector<Cut> cuts_;

  std::vector<OpenMessage> open_;  // The last is the innermost.
  std::string header_;             // What has arrived of the next field's tag and length.
  int64_t contents_end_ = 0;       // Where the present field ends.
  bool is_cutting_ = false;        // Whether its contents go to the last cut.
  bool is_malformed_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_WIRE_MESSAGE_H_

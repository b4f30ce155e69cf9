#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/check.h"

namespace ferrule {

/// A protobuf message, read in place by field number. Each accessor walks the message's own fields once, skipping what
/// they hold, and fails if they are malformed or the field has another wire type. The bytes must outlive the message.
class Message {
 public:
  enum class Wire : uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

  /// One occurrence of a field.
  struct Field {
    int number = 0;
    Wire wire = Wire::varint;
    uint64_t varint = 0;
    std::string_view bytes;  ///< The payload of the other wire types.
  };

  /// The deepest nesting of messages, which bounds any recursion over them.
  static constexpr int kMaxDepth = 200;

  Message() = default;
  explicit Message(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes() const { return bytes_; }
  bool has(int number) const { return last(number).has_value(); }

  /// Singular fields; the last occurrence counts. `integer` serves every varint type but the zigzag ones.
  int64_t integer(int number, int64_t absent = 0) const;
  bool flag(int number, bool absent = false) const { return integer(number, absent ? 1 : 0) != 0; }
  float float32(int number, float absent = 0) const;
  double float64(int number, double absent = 0) const;
  /// A `string` or `bytes` field.
  std::string_view text(int number, std::string_view absent = {}) const;
  /// An empty message if the field is absent. One that is stored in several parts is refused.
  Message message(int number) const;

  /// Repeated fields. Numbers may be packed, unpacked, or in several runs.
  std::vector<int64_t> integers(int number) const;
  std::vector<float> float32s(int number) const;
  std::vector<double> float64s(int number) const;
  std::vector<std::string_view> texts(int number) const;
  std::vector<Message> messages(int number) const;

  /// The bytes of a repeated field that is stored as a single packed run: floats can then be used where they lie.
  std::optional<std::string_view> packed(int number) const;

  /// Every field, in the order of the file.
  std::vector<Field> fields() const;

  /// The fields that some content starts with, up to `most`, for telling formats apart. It never fails: the list ends
  /// before a malformed field, or with one whose payload is cut short.
  static std::vector<Field> peek(std::string_view content, size_t most);

 private:
  template <class Visit>
  void for_each(int number, const Visit& visit) const;
  template <class T>
  std::vector<T> fixed(int number, Wire wire) const;
  std::optional<Field> last(int number) const;

  std::string_view bytes_;
  int depth_ = 0;
};

}  // namespace ferrule

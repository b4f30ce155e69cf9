#include "formats/protobuf.h"

#include <cstring>
#include <protozero/varint.hpp>

namespace ferrule {
namespace {

using Field = Message::Field;
using Wire = Message::Wire;

constexpr uint64_t kLastFieldNumber = (1U << 29) - 1;

uint64_t take_varint(std::string_view& rest) {
  const char* position = rest.data();
  try {
    const uint64_t value = protozero::decode_varint(&position, rest.data() + rest.size());
    rest.remove_prefix(position - rest.data());
    return value;
  } catch (const protozero::exception&) {
    fail("the file is cut short or damaged: a number does not end");
  }
}

/// Takes the next field, and returns how many bytes of its payload are missing. Lengths are read in 64 bits, where
/// `protozero::pbf_reader` would wrap them.
uint64_t take_field(std::string_view& rest, Field& field) {
  const uint64_t key = take_varint(rest);
  expect(key >> 3 > 0 && key >> 3 <= kLastFieldNumber, "the file is damaged: {} is no field number", key >> 3);
  field = {static_cast<int>(key >> 3), static_cast<Wire>(key & 7)};
  uint64_t length = 0;
  switch (field.wire) {
    case Wire::varint: field.varint = take_varint(rest); break;
    case Wire::fixed32: length = 4; break;
    case Wire::fixed64: length = 8; break;
    case Wire::bytes: length = take_varint(rest); break;
    default: fail("the file is damaged: field {} has the unknown wire type {}", field.number, key & 7);
  }
  field.bytes = rest.substr(0, length);
  rest.remove_prefix(field.bytes.size());
  return length - field.bytes.size();
}

const Field& checked(const Field& field, Wire wire) {
  expect(field.wire == wire, "the file is damaged: field {} has the wire type {} in place of {}", field.number,
         static_cast<int>(field.wire), static_cast<int>(wire));
  return field;
}

template <class T>
T load(std::string_view bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace

/// Visits the occurrences of a field, or with the number 0 of all fields.
template <class Visit>
void Message::for_each(int number, const Visit& visit) const {
  Field field;
  for (std::string_view rest = bytes_; !rest.empty();) {
    const uint64_t missing = take_field(rest, field);
    expect(missing == 0, "the file is cut short or damaged: a field lacks {} of its bytes", missing);
    if (field.number == number || number == 0) visit(field);
  }
}

std::optional<Field> Message::last(int number) const {
  std::optional<Field> found;
  for_each(number, [&](const Field& field) { found = field; });
  return found;
}

int64_t Message::integer(int number, int64_t absent) const {
  const auto field = last(number);
  return field ? static_cast<int64_t>(checked(*field, Wire::varint).varint) : absent;
}

float Message::float32(int number, float absent) const {
  const auto field = last(number);
  return field ? load<float>(checked(*field, Wire::fixed32).bytes) : absent;
}

double Message::float64(int number, double absent) const {
  const auto field = last(number);
  return field ? load<double>(checked(*field, Wire::fixed64).bytes) : absent;
}

std::string_view Message::text(int number, std::string_view absent) const {
  const auto field = last(number);
  return field ? checked(*field, Wire::bytes).bytes : absent;
}

Message Message::message(int number) const {
  const std::vector<Message> parts = messages(number);
  expect(parts.size() <= 1, "the file is damaged: field {} holds {} messages in place of one", number, parts.size());
  return parts.empty() ? Message() : parts[0];
}

std::vector<int64_t> Message::integers(int number) const {
  std::vector<int64_t> values;
  for_each(number, [&](const Field& field) {
    if (field.wire == Wire::varint) return values.push_back(static_cast<int64_t>(field.varint));
    std::string_view run = checked(field, Wire::bytes).bytes;
    while (!run.empty()) values.push_back(static_cast<int64_t>(take_varint(run)));
  });
  return values;
}

template <class T>
std::vector<T> Message::fixed(int number, Wire wire) const {
  std::vector<T> values;
  for_each(number, [&](const Field& field) {
    const std::string_view run = field.wire == wire ? field.bytes : checked(field, Wire::bytes).bytes;
    expect(run.size() % sizeof(T) == 0, "the file is damaged: field {} ends inside a number", number);
    const size_t count = values.size();
    values.resize(count + run.size() / sizeof(T));
    if (!run.empty()) std::memcpy(&values[count], run.data(), run.size());
  });
  return values;
}

std::vector<float> Message::float32s(int number) const { return fixed<float>(number, Wire::fixed32); }
std::vector<double> Message::float64s(int number) const { return fixed<double>(number, Wire::fixed64); }

std::vector<std::string_view> Message::texts(int number) const {
  std::vector<std::string_view> values;
  for_each(number, [&](const Field& field) { values.push_back(checked(field, Wire::bytes).bytes); });
  return values;
}

std::vector<Message> Message::messages(int number) const {
  std::vector<Message> values;
  for (const std::string_view part : texts(number)) {
    expect(depth_ < kMaxDepth, "messages are nested more than {} deep", kMaxDepth);
    values.emplace_back(part).depth_ = depth_ + 1;
  }
  return values;
}

std::optional<std::string_view> Message::packed(int number) const {
  size_t runs = 0;
  Field run;
  for_each(number, [&](const Field& field) {
    run = field;
    ++runs;
  });
  if (runs != 1 || run.wire != Wire::bytes) return std::nullopt;
  return run.bytes;
}

std::vector<Field> Message::fields() const {
  std::vector<Field> all;
  for_each(0, [&](const Field& field) { all.push_back(field); });
  return all;
}

std::vector<Field> Message::peek(std::string_view content, size_t most) {
  std::vector<Field> first;
  try {
    for (Field field; !content.empty() && first.size() < most; first.push_back(field)) take_field(content, field);
  } catch (const Error&) {
    return first;
  }
  return first;
}

}  // namespace ferrule

#include "mutate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <random>

#include "formats/protobuf.h"

namespace ferrule::fuzz {
namespace {

/// A protobuf field. One whose payload reads as a message has children in its place.
struct Field {
  int number;
  Message::Wire wire;
  uint64_t varint;
  std::string bytes;
  std::vector<Field> children = {};
};

std::string encode(const std::vector<Field>& fields) {
  std::string content;
  for (const Field& field : fields) {
    protozero::add_varint_to_buffer(&content, field.number << 3 | static_cast<int>(field.wire));
    const std::string payload = field.children.empty() ? field.bytes : encode(field.children);
    if (field.wire == Message::Wire::varint) protozero::add_varint_to_buffer(&content, field.varint);
    if (field.wire == Message::Wire::bytes) protozero::add_varint_to_buffer(&content, payload.size());
    content += payload;
  }
  return content;
}

/// Empty unless the content is a message. It does not use `Message`, whose errors and coverage would cost too much.
std::vector<Field> decode(std::string_view content) {
  const auto varint = [&] {
    uint64_t value = 0;
    for (int shift = 0; !content.empty() && shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(content[0]);
      content.remove_prefix(1);
      value |= uint64_t{byte & 127U} << shift;
      if (byte < 128) break;
    }
    return value;
  };
  std::vector<Field> fields;
  while (!content.empty()) {
    const uint64_t key = varint();
    const uint64_t wire = key & 7;
    if (key < 8 || key > 1024 || (wire > 2 && wire != 5) || content.empty()) return {};
    const uint64_t value = wire % 2 == 0 ? varint() : 0;
    const uint64_t length = wire == 2 ? value : wire == 1 ? 8 : wire == 5 ? 4 : 0;
    if (length > content.size()) return {};
    const std::string_view payload = content.substr(0, length);
    content.remove_prefix(length);
    Field& field = fields.emplace_back(static_cast<int>(key >> 3), static_cast<Message::Wire>(wire), value);
    if (wire == 2) field.children = decode(payload);
    if (field.children.empty()) field.bytes = payload;
  }
  return fields;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void change_protobuf(std::string& content) {
    std::vector<Field> fields = decode(content);
    std::vector<std::pair<std::vector<Field>*, size_t>> places;
    const auto list = [&](const auto& self, std::vector<Field>& siblings) -> void {
      for (size_t i = 0; i < siblings.size(); ++i) {
        places.emplace_back(&siblings, i);
        self(self, siblings[i].children);
      }
    };
    list(list, fields);
    if (places.empty()) return change_word(content);
    const auto [siblings, index] = places[below(places.size())];
    Field& field = (*siblings)[index];
    const size_t kind = below(10);
    if (kind == 0) {
      siblings->erase(siblings->begin() + static_cast<ptrdiff_t>(index));
    } else if (kind == 1) {
      siblings->push_back(Field(field));
    } else if (field.wire == Message::Wire::varint) {
      field.varint = integer(static_cast<int64_t>(field.varint));
    } else if (kind < 6 && field.children.empty() && !field.bytes.empty()) {
      change_word(field.bytes);
    } else {
      std::erase_if(places, [&](const auto& place) { return (*place.first)[place.second].wire != field.wire; });
      std::ranges::shuffle(places, random_);
      const auto [others, other] = *std::ranges::max_element(
          places, {}, [&](const auto& place) { return (*place.first)[place.second].number == field.number; });
      field = Field((*others)[other]);
    }
    content = encode(fields);
  }

  /// Changes an aligned integer or float, and prefers a small integer, which is likely a size, an index or a code.
  void change_word(std::string& content) {
    const size_t width = std::array{1, 4, 4, 4, 8}[below(5)];
    if (content.size() < width) return;
    char* word = nullptr;
    int64_t old = 0;
    for (int attempt = 0; attempt == 0 || (attempt < 3 && (old < 0 || old > 200)); ++attempt) {
      word = &content[below(content.size() / width) * width];
      std::memcpy(&old, word, width);
    }
    const int64_t value = integer(old);
    const float real = std::array{0.F, -1.F, .5F, 1e-38F, 1e9F, 3e38F, -3e38F, INFINITY, NAN}[below(9)];
    std::memcpy(word, width == 4 && below(6) == 0 ? static_cast<const void*>(&real) : &value, width);
  }

  void change_text(std::string& content) {
    std::vector<std::string_view> numbers;
    std::vector<std::string_view> names;
    std::vector<std::string_view> groups;
    std::vector<size_t> open;
    const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.'; };
    for (size_t at = 0, start = 0; at < content.size(); ++at) {
      const char c = content[at];
      if (is_word(c)) continue;
      const bool is_number = content[start] == '-' || (content[start] >= '0' && content[start] <= '9');
      if (at > start) (is_number ? numbers : names).emplace_back(&content[start], at - start);
      start = at + 1;
      if (c == '{' || c == '[') open.push_back(at);
      if ((c == '}' || c == ']') && !open.empty()) {
        groups.emplace_back(&content[open.back()], start - open.back());
        open.pop_back();
      }
    }
    const auto& tokens = *std::array{&numbers, &numbers, &numbers, &names, &groups}[below(5)];
    if (tokens.empty()) return;
    const std::string_view token = tokens[below(tokens.size())];
    std::string other(tokens[below(tokens.size())]);
    if (&tokens == &numbers) {
      other = below(8) == 0 ? std::array{"0.5", "1e30", "-1e30", "1e-40", "1e999"}[below(5)]
                            : std::to_string(integer(std::strtoll(token.data(), nullptr, 10)));
    }
    if (&tokens != &names && below(6) == 0) other = std::string(token) + "," + other;
    if (&tokens == &groups && below(6) == 0) other = {token.front(), token.back()};
    content.replace(token.data() - content.data(), token.size(), other);
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  /// A neighbour, a small number, or one beside a power of two.
  int64_t integer(int64_t old) {
    const uint64_t step = below(3) - 1;
    const uint64_t power = uint64_t{1} << std::array{7, 8, 12, 16, 20, 24, 30, 31, 32, 40, 52, 62, 63}[below(13)];
    return static_cast<int64_t>(std::array<uint64_t, 7>{old + step, below(4), below(9) - 3, below(24), below(210),
                                                        power + step, step - power}[below(7)]);
  }

  std::mt19937 random_;
};

}  // namespace

std::string mutate(std::string_view input, Encoding encoding, unsigned seed) {
  std::string content(input.substr(0, input.find(kDivider)));
  const std::string_view rest = input.substr(content.size());
  Mutator mutator(seed);
  if (content.starts_with('{')) encoding = Encoding::text;  // Paddle has two forms.
  if (encoding == Encoding::protobuf) mutator.change_protobuf(content);
  if (encoding == Encoding::flatbuffer) mutator.change_word(content);
  if (encoding == Encoding::text) mutator.change_text(content);
  return content.append(rest);
}

}  // namespace ferrule::fuzz

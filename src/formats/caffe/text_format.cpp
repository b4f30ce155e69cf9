#include "formats/caffe/text_format.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <optional>

#include "core/text.h"

namespace ferrule::caffe {
namespace {

constexpr int kMaxDepth = 32;

class Parser {
 public:
  explicit Parser(std::string_view content) : content_(content), rest_(content) {
    if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  }

  /// Takes the next character if it is one of these, and returns it. Otherwise returns 0.
  char accept(std::string_view choices) {
    skip_blanks();
    return !rest_.empty() && choices.find(rest_[0]) != std::string_view::npos ? take(1)[0] : '\0';
  }

  /// A name, a number or an enum's value.
  std::string_view word() {
    skip_blanks();
    const auto is_part = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-' || c == '+';
    };
    return take(std::ranges::find_if_not(rest_, is_part) - rest_.begin());
  }

  /// The fields up to a closing bracket, or with none up to the end.
  std::vector<TextField> fields(std::string_view closing, int depth) {
    expect(depth <= kMaxDepth, "messages are nested more than {} deep", kMaxDepth);
    std::vector<TextField> list;
    while (accept(closing) == 0) {
      if (rest_.empty() && closing.empty()) break;
      const std::string name(word());
      if (name.empty()) refuse(closing.empty() ? "a field's name" : fmt::format("a field's name or \"{}\"", closing));
      const bool has_colon = accept(":") != 0;
      if (accept("[") == 0) {
        list.push_back(value(name, has_colon, depth));
      } else if (accept("]") == 0) {
        do {
          list.push_back(value(name, true, depth));
        } while (accept(",") != 0);
        if (accept("]") == 0) refuse("\",\" or \"]\"");
      }
      accept(",;");
    }
    return list;
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_blanks() {
    while (take(rest_.find_first_not_of(" \t\r\n\f\v")), rest_.starts_with('#')) take(rest_.find_first_of("\r\n"));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    const std::string_view before = content_.substr(0, content_.size() - rest_.size());
    const std::string_view found = rest_.substr(0, std::min<size_t>(rest_.find_first_of("\r\n"), 20));
    fail("line {}: expected {}, got {}",
         1 + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r')), expected,
         rest_.empty()   ? "the end of the file"
         : found.empty() ? "the end of the line"
                         : '"' + printable(found) + '"');
  }

  TextField value(const std::string& name, bool has_colon, int depth) {
    if (const char opening = accept("{<"))
      return {.name = name, .is_message = true, .fields = fields(opening == '{' ? "}" : ">", depth + 1)};
    if (!has_colon) refuse(fmt::format("\":\" or \"{{\" after \"{}\"", name));
    TextField field{name};
    while (const char quote = accept("\"'")) {  // Adjacent strings are one.
      field.is_string = true;
      while (!rest_.starts_with(quote)) {
        if (rest_.empty() || rest_[0] == '\n' || rest_[0] == '\r') refuse("a closing quote");
        const char c = take(1)[0];
        field.text += c == '\\' && !rest_.empty() ? escaped() : c;
      }
      take(1);
    }
    if (!field.is_string) field.text = word();
    if (!field.is_string && field.text.empty()) refuse(fmt::format("a value for \"{}\"", name));
    return field;
  }

  char escaped() {
    const bool is_hex = rest_.starts_with('x');
    const std::string_view digits = is_hex ? rest_.substr(1, 2) : rest_.substr(0, 3);
    unsigned code = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
    if (error == std::errc()) {
      take(end - rest_.data());
      return static_cast<char>(code);
    }
    const char c = take(1)[0];
    const size_t control = std::string_view("abtnvfr").find(c);
    return control != std::string_view::npos ? static_cast<char>('\a' + control) : c;
  }

  std::string_view content_;
  std::string_view rest_;
};

template <class T, class... Base>
std::optional<T> parse_whole(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> as_integer(const TextField& field) {
  if (field.is_string) return std::nullopt;
  const std::string text = lowercase(field.text);
  if (text == "true" || text == "t" || text == "false" || text == "f") return text[0] == 't' ? 1 : 0;
  if (text.starts_with("0x")) return parse_whole<int64_t>(text.substr(2), 16);
  return parse_whole<int64_t>(text, text.starts_with('0') ? 8 : 10);
}

std::optional<double> as_number(const TextField& field) {
  if (const auto integer = as_integer(field)) return static_cast<double>(*integer);
  if (field.is_string) return std::nullopt;
  const std::string text = lowercase(field.text);
  return parse_whole<double>(text.ends_with('f') && !text.ends_with("inf") ? text.substr(0, text.size() - 1) : text);
}

/// The values of all the fields, if `parse` reads each.
template <class T>
std::optional<std::vector<T>> parse_all(const std::vector<const TextField*>& fields,
                                        std::optional<T> (*parse)(const TextField&)) {
  std::vector<T> values;
  for (const TextField* field : fields) {
    const std::optional<T> value = parse(*field);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

void collect_scalars(const TextField& message, const std::string& prefix,
                     std::map<std::string, std::vector<const TextField*>>& scalars) {
  for (const TextField& field : message.fields) {
    if (field.is_message) {
      collect_scalars(field, prefix + field.name + '.', scalars);
    } else {
      scalars[prefix + field.name].push_back(&field);
    }
  }
}

}  // namespace

std::vector<const TextField*> TextField::all(std::string_view field) const {
  std::vector<const TextField*> found;
  for (const TextField& candidate : fields) {
    if (candidate.name == field) found.push_back(&candidate);
  }
  return found;
}

const TextField& TextField::operator[](std::string_view field) const {
  static const TextField kAbsent;
  const std::vector<const TextField*> found = all(field);
  return found.empty() ? kAbsent : *found.back();
}

std::vector<std::string> TextField::texts(std::string_view field) const {
  std::vector<std::string> found;
  for (const TextField* candidate : all(field)) found.push_back(candidate->text);
  return found;
}

Sizes TextField::integers(std::string_view field) const {
  const auto values = parse_all(all(field), as_integer);
  expect(values.has_value(), "expected integers for \"{}\", got {}", field, join(texts(field)));
  return *values;
}

std::vector<double> TextField::numbers(std::string_view field) const {
  const auto values = parse_all(all(field), as_number);
  expect(values.has_value(), "expected numbers for \"{}\"", field);
  return *values;
}

Attributes TextField::attributes() const {
  std::map<std::string, std::vector<const TextField*>> scalars;
  collect_scalars(*this, "", scalars);
  Attributes result;
  for (const auto& [key, values] : scalars) {
    const auto add = [&result, &key](const auto& list) {
      list.size() == 1 ? result.add(key, list[0]) : result.add(key, list);
    };
    if (const auto whole = parse_all(values, as_integer)) {
      add(*whole);
    } else if (const auto real = parse_all(values, as_number)) {
      add(*real);
    } else {
      Attributes::Texts words;
      for (const TextField* value : values) words.push_back(value->text);
      add(words);
    }
  }
  return result;
}

TextField parse_text(std::string_view content) { return {.is_message = true, .fields = Parser(content).fields({}, 0)}; }

std::string_view first_field_name(std::string_view content) {
  Parser parser(content);
  const std::string_view name = parser.word();
  return parser.accept(":{<") != 0 ? name : std::string_view();
}

}  // namespace ferrule::caffe

#include "ops/strings.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <clocale>
#include <cmath>
#include <cwchar>
#include <cwctype>

#include "core/elements.h"
#include "core/text.h"
#include "ir/eval.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

constexpr std::string_view kSpaces = " \t\n\v\f\r";

bool is_space(char x) { return x == ' ' || (x >= '\t' && x <= '\r'); }
bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char x) { return x < 128; });
}

std::string_view skip_spaces(std::string_view text) { return {std::ranges::find_if_not(text, is_space), text.end()}; }

std::string_view trimmed(std::string_view text) {
  text = skip_spaces(text);
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

template <class T>
T parse_number(const std::string& text) {
  std::string_view digits = trimmed(text);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  T value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc() && end == digits.end()) return value;
  if constexpr (std::integral<T>) {
    const auto real = parse_number<double>(text);
    if (std::abs(real) < 0x1p63) return static_cast<T>(static_cast<int64_t>(real));
  }
  fail("cannot read \"{}\" as a number", printable(text.substr(0, 40)));
}

template <class T>
std::string write_number(T value, DType dtype) {
  if constexpr (std::floating_point<T>) {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "INF" : "-INF";
    if (dtype != DType::f64) return fmt::format("{}", static_cast<float>(value));
  }
  return fmt::format("{}", value);
}

/// Adds the parts to a list, and returns how many they are.
int64_t split_text(std::string_view text, std::string_view delimiter, int64_t most_splits,
                   std::vector<std::string_view>& parts) {
  const auto before = std::ssize(parts);
  if (delimiter.empty()) text = skip_spaces(text);
  while (std::ssize(parts) - before != most_splits) {
    const size_t end = delimiter.empty() ? std::ranges::find_if(text, is_space) - text.begin() : text.find(delimiter);
    if (end >= text.size()) break;
    parts.push_back(text.substr(0, end));
    text = delimiter.empty() ? skip_spaces(text.substr(end)) : text.substr(end + delimiter.size());
  }
  if (!text.empty() || !delimiter.empty()) parts.push_back(text);
  return std::ssize(parts) - before;
}

/// Makes the thread's multibyte functions read UTF-8 while it lives.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    expect(utf8 != nullptr, "the system lacks the locale C.UTF-8");
    outer_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(outer_); }

 private:
  locale_t outer_;
};

}  // namespace

Type ConvertText::infer(Builder&, const Values& in) const {
  const DType from = in[0].dtype();
  expect(to == DType::string ? is_numeric(from) : from == DType::string && is_numeric(to), "cannot cast {} to {}",
         in[0].type(), to);
  return in[0].type().with(to);
}

void ConvertText::eval(Eval& e) const {
  const Tensor& in = e.input(0);
  visit_wide(to == DType::string ? in.dtype() : to, [&]<class T>(T) {
    if (to == DType::string) {
      std::ranges::transform(widen<T>(in), e.output().elements<std::string>().begin(),
                             [&](T value) { return write_number(value, in.dtype()); });
    } else {
      std::vector<T> values(in.size());
      std::ranges::transform(in.elements<std::string>(), values.begin(), parse_number<T>);
      narrow(values, e.output());
    }
  });
}

Type AppendStrings::infer(Builder&, const Values& in) {
  for (const Value input : in) {
    expect(input.dtype() == DType::string && input.shape() == in[0].shape(), "expected strings, got {}", input.type());
  }
  return in[0].type();
}

void AppendStrings::eval(Eval& e) {
  std::ranges::transform(e.input(0).elements<std::string>(), e.input(1).elements<std::string>(),
                         e.output().elements<std::string>().begin(), [](const std::string& x, const std::string& y) {
                           std::string both;
                           both.reserve(x.size() + y.size());
                           return std::move(both.append(x).append(y));
                         });
}

Types SplitStrings::infer(Builder& b, const Values& in) const {
  Type split = AppendStrings::infer(b, in);
  split.shape.push_back(parts);
  return {split, in[0].type().with(DType::i64)};
}

void SplitStrings::eval(Eval& e) const {
  std::vector<std::string_view> all;
  Sizes counts;
  for (const std::string& text : e.input(0).elements<std::string>())
    counts.push_back(split_text(text, delimiter, most_splits, all));
  const int64_t width = counts.empty() ? 0 : std::ranges::max(counts);
  e.define(parts, width);
  const std::span out = e.output(0).elements<std::string>();
  for (int64_t row = 0, next = 0; row < std::ssize(counts); ++row) {
    for (int64_t i = 0; i < width; ++i) out[row * width + i] = i < counts[row] ? all[next++] : std::string_view();
  }
  narrow(counts, e.output(1));
}

void ChangeCase::eval(Eval& e) const {
  const Utf8Locale locale;
  auto out = e.output().elements<std::string>().begin();
  for (const std::string& text : e.input(0).elements<std::string>()) {
    if (is_ascii(text)) {
      for (char& x : * out++ = text)
        x = static_cast<char>(static_cast<unsigned>(x - (to_upper ? 'a' : 'A')) < 26 ? x ^ ' ' : x);
      continue;
    }
    std::string changed;
    std::mbstate_t state = {};
    for (const wchar_t letter : letters_of(text)) {
      char bytes[MB_LEN_MAX];
      const auto other = static_cast<wchar_t>(to_upper ? std::towupper(letter) : std::towlower(letter));
      changed.append(bytes, std::wcrtomb(bytes, other, &state));
    }
    *out++ = std::move(changed);
  }
}

std::wstring letters_of(std::string_view text) {
  if (is_ascii(text)) return {text.begin(), text.end()};
  const Utf8Locale locale;
  std::wstring letters;
  for (std::mbstate_t state = {}; !text.empty();) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, text.data(), text.size(), &state);
    expect(length <= text.size(), "a string is not valid UTF-8");
    text.remove_prefix(std::max<size_t>(length, 1));
    letters += letter;
  }
  return letters;
}

Value convert(Value x, DType to) {
  return (to == DType::string) != (x.dtype() == DType::string) ? x.builder().add(ConvertText{to}, {x}) : cast(x, to);
}

Value append_strings(Value x, Value y) {
  const Shape shape = broadcast_shapes(x.builder(), x.shape(), y.shape());
  return x.builder().add(AppendStrings{}, {broadcast_to(x, shape), broadcast_to(y, shape)});
}

}  // namespace ferrule

#include "formats/attributes.h"

#include <algorithm>
#include <array>

#include "core/allowance.h"

namespace ferrule {
namespace {

// Attributes are found by a linear search, which this keeps short.
constexpr size_t kMostAttributes = 1024;

constexpr std::array<std::string_view, std::variant_size_v<Attributes::Content>> kTypeNames = {
    "an integer",        "a number",        "a text",   "a list of integers",
    "a list of numbers", "a list of texts", "a tensor", "of another type"};

template <class T>
const T& as(std::string_view name, const Attributes::Content& content) {
  const T* value = std::get_if<T>(&content);
  if (value == nullptr) {
    fail("the attribute \"{}\" should be {}, but is {}", name, kTypeNames[Attributes::Content(T()).index()],
         kTypeNames[content.index()]);
  }
  return *value;
}

template <class T>
bool is_empty(const Attributes::Content& content) {
  const T* list = std::get_if<T>(&content);
  return list != nullptr && list->empty();
}

template <class T>
std::vector<T> as_list(std::string_view name, const Attributes::Content& content) {
  if (const T* single = std::get_if<T>(&content)) return {*single};
  if (is_empty<Sizes>(content) || is_empty<Attributes::Numbers>(content) || is_empty<Attributes::Texts>(content)) {
    return {};
  }
  return as<std::vector<T>>(name, content);
}

size_t bytes_in(const Attributes::Content& content) {
  if (const auto* text = std::get_if<std::string>(&content)) return text->size();
  if (const auto* integers = std::get_if<Sizes>(&content)) return integers->size() * sizeof(int64_t);
  if (const auto* numbers = std::get_if<Attributes::Numbers>(&content)) return numbers->size() * sizeof(double);
  size_t bytes = 0;
  if (const auto* texts = std::get_if<Attributes::Texts>(&content)) {
    for (const std::string& text : *texts) bytes += sizeof(std::string) + text.size();
  }
  return bytes;
}

}  // namespace

void Attributes::add(std::string_view name, Content content) {
  expect(!has(name), "the attribute \"{}\" is given twice", name);
  expect(entries_.size() < kMostAttributes, "there are more than {} attributes", kMostAttributes);
  Allowance::spend_on_copy(bytes_in(content));
  entries_.push_back({std::string(name), std::move(content)});
}

const Attributes::Entry* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

const Attributes::Content& Attributes::content(std::string_view name) {
  const Entry* entry = find(name);
  expect(entry != nullptr, "the attribute \"{}\" is missing", name);
  entry->read = true;
  return entry->content;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : as<int64_t>(name, content(name));
}

double Attributes::number(std::string_view name, std::optional<double> fallback) {
  if (fallback && !has(name)) return *fallback;
  const Content& value = content(name);
  return std::holds_alternative<int64_t>(value) ? static_cast<double>(integer(name)) : as<double>(name, value);
}

std::string Attributes::text(std::string_view name, std::optional<std::string_view> fallback) {
  return fallback && !has(name) ? std::string(*fallback) : as<std::string>(name, content(name));
}

Sizes Attributes::integers(std::string_view name) { return as_list<int64_t>(name, content(name)); }

Sizes Attributes::integers(std::string_view name, const Sizes& fallback) {
  return has(name) ? integers(name) : fallback;
}

Attributes::Numbers Attributes::numbers(std::string_view name) {
  const Content& value = content(name);
  if (!std::holds_alternative<int64_t>(value) && !std::holds_alternative<Sizes>(value)) {
    return as_list<double>(name, value);
  }
  const Sizes whole = integers(name);
  return {whole.begin(), whole.end()};
}

Attributes::Numbers Attributes::numbers(std::string_view name, const Numbers& fallback) {
  return has(name) ? numbers(name) : fallback;
}

Attributes::Texts Attributes::texts(std::string_view name) { return as_list<std::string>(name, content(name)); }

Attributes::Texts Attributes::texts(std::string_view name, const Texts& fallback) {
  return has(name) ? texts(name) : fallback;
}

Tensor Attributes::tensor(std::string_view name) { return as<Tensor>(name, content(name)); }

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> options,
                       std::optional<std::string_view> fallback) {
  const std::string chosen = text(name, fallback.value_or(*options.begin()));
  const auto* found = std::ranges::find(options, chosen);
  expect(found != options.end(), "the value \"{}\" of the attribute \"{}\" is not supported", chosen, name);
  return static_cast<int>(found - options.begin());
}

void Attributes::expect_default(std::string_view name, int64_t supported) {
  const int64_t given = integer(name, supported);
  expect(given == supported, "the value {} of the attribute \"{}\" is not supported", given, name);
}

void Attributes::dismiss(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const Entry* entry = find(name)) entry->read = true;
  }
}

void Attributes::dismiss_if(bool (*is_irrelevant)(std::string_view name)) {
  for (Entry& entry : entries_) entry.read = entry.read || is_irrelevant(entry.name);
}

void Attributes::expect_all_read() const {
  std::string names;
  int count = 0;
  for (const Entry& entry : entries_) {
    if (!entry.read) names += fmt::format("{}\"{}\"", count++ == 0 ? "" : ", ", entry.name);
  }
  if (count == 1) fail("the attribute {} is not supported", names);
  expect(count == 0, "the attributes {} are not supported", names);
}

}  // namespace ferrule

#pragma once

#include <any>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/check.h"
#include "ferrule/tensor.h"

namespace ferrule {

/// The attributes of one node of a file. Reading one marks it, and an importer ends each node with `expect_all_read`,
/// so that a half-supported operator cannot give a quietly wrong answer. Make a new set for each translation.
///
/// A getter with no fallback fails if the attribute is absent, and all fail if it has another type. An integer passes
/// for a number, a single value for a list of one, and an empty list for a list of any type.
class Attributes {
 public:
  using Numbers = std::vector<double>;
  using Texts = std::vector<std::string>;
  /// Booleans are integers. `std::any` holds what only the format knows, such as a subgraph.
  using Content = std::variant<int64_t, double, std::string, Sizes, Numbers, Texts, Tensor, std::any>;

  /// Fails if the name is taken.
  void add(std::string_view name, Content content);

  /// Does not mark the attribute.
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double number(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {});
  Sizes integers(std::string_view name);
  Sizes integers(std::string_view name, const Sizes& fallback);
  Numbers numbers(std::string_view name);
  Numbers numbers(std::string_view name, const Numbers& fallback);
  Texts texts(std::string_view name);
  Texts texts(std::string_view name, const Texts& fallback);
  Tensor tensor(std::string_view name);
  /// An attribute of whatever type.
  const Content& content(std::string_view name);

  /// What was added as a `std::any`.
  template <class T>
  const T& get(std::string_view name) {
    const T* value = std::any_cast<T>(std::get_if<std::any>(&content(name)));
    expect(value != nullptr, "the attribute \"{}\" has the wrong type", name);
    return *value;
  }

  /// The place of a text attribute among the options, the first of which is the default unless `fallback` is given.
  int choice(std::string_view name, std::initializer_list<std::string_view> options,
             std::optional<std::string_view> fallback = {});

  /// Refuses an integer attribute that is present with any other value than the one that is implemented.
  void expect_default(std::string_view name, int64_t supported);

  /// Marks attributes that cannot change the result, whether they are present or not.
  void dismiss(std::initializer_list<std::string_view> names);
  /// The same for a format's bookkeeping, which is known by the form of its names.
  void dismiss_if(bool (*is_irrelevant)(std::string_view name));

  /// Fails with the names of the attributes that were neither read nor dismissed.
  void expect_all_read() const;

 private:
  struct Entry {
    std::string name;
    Content content;
    mutable bool read = false;
  };
  const Entry* find(std::string_view name) const;

  std::vector<Entry> entries_;
};

}  // namespace ferrule

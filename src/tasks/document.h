#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct yaml_document_s;

namespace ferrule::tasks {

/// A node of a YAML document, which JSON is too. Whatever is absent is an empty node, so lookups may be chained.
class Document {
 public:
  Document() = default;
  static Document parse(std::string_view text);

  explicit operator bool() const { return node_ != 0; }
  /// A mapping's value.
  Document operator[](std::string_view key) const;
  /// A mapping's keys, and a mapping's values or a sequence's items.
  std::vector<Document> keys() const;
  std::vector<Document> items() const;

  /// A scalar as it is written.
  std::string text(std::string_view fallback = "") const;
  bool flag(bool fallback) const;
  /// A number, or a fraction such as "1./255.".
  double number() const;
  /// A sequence of numbers, or one.
  std::vector<double> numbers() const;

 private:
  Document at(int node) const;

  std::shared_ptr<yaml_document_s> document_;
  int node_ = 0;
};

}  // namespace ferrule::tasks

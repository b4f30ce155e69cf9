#include "tasks/document.h"

#include <yaml.h>

#include <algorithm>
#include <span>

#include "core/check.h"
#include "core/numbers.h"
#include "core/text.h"

namespace ferrule::tasks {
namespace {

const yaml_node_t* node_of(yaml_document_t* document, int index, yaml_node_type_t type) {
  const yaml_node_t* node = index != 0 ? yaml_document_get_node(document, index) : nullptr;
  return node != nullptr && node->type == type ? node : nullptr;
}

std::span<const yaml_node_pair_t> pairs_of(yaml_document_t* document, int index) {
  const yaml_node_t* node = node_of(document, index, YAML_MAPPING_NODE);
  if (node == nullptr) return {};
  return {node->data.mapping.pairs.start, node->data.mapping.pairs.top};
}

}  // namespace

Document Document::parse(std::string_view text) {
  if (text.empty()) return {};
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> cleanup(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  Document root;
  root.document_ = std::shared_ptr<yaml_document_t>(new yaml_document_t{}, [](yaml_document_t* document) {
    yaml_document_delete(document);
    delete document;
  });
  if (yaml_parser_load(&parser, root.document_.get()) == 0)
    fail("line {}: {}", parser.problem_mark.line + 1, parser.problem != nullptr ? parser.problem : "out of memory");
  return root.at(1);
}

Document Document::at(int node) const {
  Document other = *this;
  other.node_ = node;
  return other;
}

Document Document::operator[](std::string_view key) const {
  for (const yaml_node_pair_t& pair : pairs_of(document_.get(), node_)) {
    if (at(pair.key).text() == key) return at(pair.value).text() == "null" ? Document() : at(pair.value);
  }
  return {};
}

std::vector<Document> Document::keys() const {
  std::vector<Document> keys;
  for (const yaml_node_pair_t& pair : pairs_of(document_.get(), node_)) keys.push_back(at(pair.key));
  return keys;
}

std::vector<Document> Document::items() const {
  std::vector<Document> items;
  for (const yaml_node_pair_t& pair : pairs_of(document_.get(), node_)) items.push_back(at(pair.value));
  if (const yaml_node_t* node = node_of(document_.get(), node_, YAML_SEQUENCE_NODE)) {
    const auto& list = node->data.sequence.items;
    for (const int item : std::span(list.start, list.top)) items.push_back(at(item));
  }
  return items;
}

std::string Document::text(std::string_view fallback) const {
  const yaml_node_t* node = node_of(document_.get(), node_, YAML_SCALAR_NODE);
  if (node == nullptr) return std::string(fallback);
  return {reinterpret_cast<const char*>(node->data.scalar.value), node->data.scalar.length};
}

bool Document::flag(bool fallback) const { return *this ? lowercase(text()) == "true" : fallback; }

double Document::number() const {
  std::string terms = text();
  std::ranges::replace(terms, '/', ',');
  const std::vector<double> list = parse_numbers(terms).value_or(std::vector<double>());
  expect(list.size() == 1 || (list.size() == 2 && list[1] != 0), "expected a number, got \"{}\"", printable(text()));
  return list.size() == 2 ? list[0] / list[1] : list[0];
}

std::vector<double> Document::numbers() const {
  std::vector<double> numbers;
  for (const Document& item : items()) numbers.push_back(item.number());
  return numbers.empty() ? std::vector{number()} : numbers;
}

}  // namespace ferrule::tasks

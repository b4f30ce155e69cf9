#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/attributes.h"

// Protobuf's text form, read without a schema.
namespace ferrule::caffe {

/// A field with a scalar or a message as its value. A list `a: [1, 2]` is read as the field repeated.
struct TextField {
  std::string name;
  std::string text = {};  ///< A scalar as it is written, or a string with its quotes and escapes resolved.
  bool is_string = false;
  bool is_message = false;
  std::vector<TextField> fields = {};

  /// The fields of this name.
  std::vector<const TextField*> all(std::string_view field) const;
  /// The last such field, or an empty message.
  const TextField& operator[](std::string_view field) const;
  bool has(std::string_view field) const { return !(*this)[field].name.empty(); }
  std::vector<std::string> texts(std::string_view field) const;
  /// Fail unless all the fields of this name are such numbers.
  Sizes integers(std::string_view field) const;
  std::vector<double> numbers(std::string_view field) const;

  /// The scalars of a message. Repeated ones are lists, and those of an inner message are named "inner.field".
  Attributes attributes() const;
};

/// Parses a whole file as one message. An error gives the line.
TextField parse_text(std::string_view content);

/// The name of the first field of some content, or nothing if it does not start like the text form.
std::string_view first_field_name(std::string_view content);

}  // namespace ferrule::caffe

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ferrule/error.h"

namespace ferrule::tasks {

/// The caller left out a setting or gave a wrong one, as opposed to a fault in a file.
class SettingError : public Error {
 public:
  using Error::Error;
};

/// A setting is an option of the command, a keyword in Python, and a key in a model's metadata.
struct SettingInfo {
  std::string_view name, value, help;
};

std::span<const SettingInfo> known_settings();

/// Settings by name, as text. A getter throws `SettingError` on a malformed one.
struct Settings {
  std::map<std::string, std::string> values;
  std::vector<std::string> labels;

  /// Reads "name=value name=value".
  static Settings parse(std::string_view text);
  static Settings preset(std::string_view name);

  /// Takes whatever `other` has, over what is here.
  void override_with(const Settings& other);

  bool has(const std::string& name) const { return values.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? values.at(name) : ""; }
  std::vector<double> numbers(const std::string& name) const;
  double number(const std::string& name, double fallback, double least, double most) const;
  /// The place of the value among the choices, of which the first is the default.
  size_t choice(const std::string& name, const std::vector<std::string>& choices) const;
};

std::string preset_names();

/// The lines of a label file, with any line ends. A line that is only a space is a label too.
std::vector<std::string> split_labels(std::string_view text);

}  // namespace ferrule::tasks

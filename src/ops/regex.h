#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Whether each whole string matches a regular expression, in time linear in its length.
struct MatchRegex {
  /// One step of a nondeterministic automaton. Targets count from the step itself.
  struct Step {
    enum class Kind : uint8_t { letter, fork, jump, start, end, boundary, no_boundary } kind;
    int target = 1;
    std::vector<std::pair<wchar_t, wchar_t>> ranges = {};  ///< Of the letters that it takes.
  };
  static constexpr std::string_view name = "match_regex";
  std::string pattern;
  std::vector<Step> steps;

  static Type infer(Builder&, const Values& in);
  void eval(Eval& e) const;
};

/// The syntax is RE2's. Flags, named classes and numeric escapes are refused.
Value match_regex(Value x, const std::string& pattern);

}  // namespace ferrule

#pragma once

#include "ir/builder.h"

// The operators on strings, which hold UTF-8.
namespace ferrule {

/// Writes numbers as strings, or reads them.
struct ConvertText {
  static constexpr std::string_view name = "convert_text";
  DType to;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
};

/// Appends the second input's strings to those of the first, which has the same shape.
struct AppendStrings {
  static constexpr std::string_view name = "append_strings";

  static Type infer(Builder&, const Values& in);
  static void eval(Eval& e);
};

/// Gives each string's parts along a new last axis, padded with empty strings, and their int64 counts.
struct SplitStrings {
  static constexpr std::string_view name = "split_strings";
  std::string delimiter;  ///< If empty, runs of white space.
  int64_t most_splits;    ///< Negative for no limit.
  Dim parts = Dim::symbol();

  Types infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Shape defines() const { return {parts}; }
};

/// Changes letters one by one, by Unicode's rules for no language in particular.
struct ChangeCase {
  static constexpr std::string_view name = "change_case";
  bool to_upper;

  static Type infer(Builder& b, const Values& in) { return AppendStrings::infer(b, in); }
  void eval(Eval& e) const;
};

/// The code points of a text; fails unless it is valid UTF-8.
std::wstring letters_of(std::string_view text);

/// `cast` that also takes and gives strings.
Value convert(Value x, DType to);

/// The operands broadcast.
Value append_strings(Value x, Value y);

inline Value change_case(Value x, bool to_upper) { return x.builder().add(ChangeCase{to_upper}, {x}); }

}  // namespace ferrule

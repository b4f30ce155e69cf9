#pragma once

#include "formats/paddle/program.h"

namespace ferrule::paddle {

/// The values that variables have at one point of a program. Running a block adds its operations to the builder.
class Scope {
 public:
  Scope(Builder& b, const Program& program) : b_(b), program_(program) {}

  void set(const std::string& variable, Value value);
  /// Makes a variable keep its value, even if an operation that is needed for something else writes it.
  void fix(const std::string& variable) { fixed_.insert(variable); }
  /// Fails if nothing has written the variable.
  Value operator[](const std::string& variable) const;

  /// The block must have been pruned, and the table must have all its operators.
  void run(const Block& block);

 private:
  Value find(const std::string& variable) const;
  Values find(const Names& variables) const;
  Values operator[](const Names& variables) const;
  void set(const Names& variables, const Values& values);
  /// The scope at the end of a body, which leaves this one as it is.
  Scope after(const Block& body, const Names& variables = {}, const Values& values = {}) const;

  Value stand_in(const Block& body, const std::string& variable) const;
  void run_row(const Operation& op);
  void run_branch(const Operation& op);
  void run_loop(const Operation& op);

  Builder& b_;
  const Program& program_;
  const Scope* outer_ = nullptr;
  std::map<std::string, Value> values_;
  NameSet fixed_;
};

}  // namespace ferrule::paddle

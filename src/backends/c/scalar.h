#pragma once

#include <string>

#include "ops/elementwise.h"
#include "ops/reduce.h"

// C expressions for operators on single numbers. Operands are names or elements of arrays, and may be repeated.
namespace ferrule::c {

/// An element type. A soft one is a uint32 that holds a float32.
struct Number {
  DType dtype;
  bool is_soft = false;

  bool is_real() const { return is_soft || is_float(dtype); }
};

/// A value's type, as the node that makes or reads it sees that.
Number number_of(Value value, const Node& node);

std::string literal(Number number, double value);

std::string expression(Unary op, Number number, const std::string& x);
std::string expression(Binary op, Number number, const std::string& x, const std::string& y);
std::string converted(Number from, Number to, const std::string& x);

/// A reduction of no elements, and one step of it.
std::string first_total(Reduce::Kind kind, Number number);
std::string next_total(Reduce::Kind kind, Number number, const std::string& total, const std::string& x);
/// The mean of `count` elements, which is an int32 above zero.
std::string mean_of(Number number, const std::string& total, const std::string& count);

}  // namespace ferrule::c

#pragma once

#include "ops/elementwise.h"
#include "ops/reduce.h"

// C expressions for operators on single numbers. Operands are names or elements of arrays, and may be repeated.
namespace ferrule::c {

std::string expression(Unary op, DType dtype, const std::string& x);
std::string expression(Binary op, DType dtype, const std::string& x, const std::string& y);
std::string expression(Cast op, DType from, const std::string& x);

/// A reduction of no elements, and one step of it.
std::string first_total(Reduce::Kind kind, DType dtype);
std::string next_total(Reduce::Kind kind, DType dtype, const std::string& total, const std::string& x);

}  // namespace ferrule::c

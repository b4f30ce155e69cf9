#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/dtype.h"
#include "ferrule/tensor.h"

// How C spells types, numbers and comments.
namespace ferrule::c {

using Names = std::vector<std::string>;

/// Whether C has arithmetic for a type. Floats of under 32 bits and integers of under 8 are kept as their bits.
bool is_native(DType dtype);

/// C's name for an element type. Fails if its elements are not numbers.
std::string type_name(DType dtype);

/// The name of a kernel that is written once for all types, as it is for one.
std::string kernel_name(std::string_view stem, DType dtype);

/// The elements of a tensor, or one number, as C expressions.
void for_each_literal(const Tensor& tensor, const std::function<void(std::string_view)>& take);
std::string literal(const Tensor& scalar);
std::string literal(DType dtype, double value);

/// The expression that calls a function.
std::string call(std::string_view function, const Names& arguments);

/// " + 3", " - 3", or nothing for zero.
std::string plus(int64_t number);

/// Any text with underscores for all but its ASCII letters and digits.
std::string as_identifier(std::string text);

/// Any text as a comment on one line, without the characters that could end it.
std::string comment(std::string_view text);

/// The identifiers of some code outside its comments, each with the parenthesis that follows it, if one does.
std::vector<std::string_view> identifiers(std::string_view code);

std::vector<std::string_view> split(std::string_view text, std::string_view separator);
std::string replaced(std::string text, std::string_view old, std::string_view fresh);

}  // namespace ferrule::c

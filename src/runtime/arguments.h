#pragma once

#include "formats/model_file.h"

// The checks on the tensors that a caller passes in, and on those that it gets back.
namespace ferrule {

/// Whether a tensor has the declared type, rank and fixed sizes, and so do its items.
bool fits(const InputSpec& input, const Tensor& tensor);

/// Fails, saying what was expected and what came, for a tensor that does not fit.
[[noreturn]] void refuse(const InputSpec& input, const Tensor& tensor);

/// The type of a tensor with that of its items. `declared` stands in for the items of an empty container.
Type concrete_type(const Tensor& tensor, const std::shared_ptr<const Type>& declared);

/// Whether two tensors of one type and shape have the same elements, bit for bit.
bool same_elements(const Tensor& a, const Tensor& b);

/// Whether any memory belongs to both.
bool overlap(const Tensor& a, const Tensor& b);

/// Replaces a tensor by a copy if anything else can reach its elements.
void make_exclusive(Tensor& tensor);

}  // namespace ferrule

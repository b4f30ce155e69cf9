#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "ferrule/model.h"

// Between NumPy arrays and tensors. This goes through NumPy's own C interface, since DLPack and the buffer protocol
// carry neither strings nor the types of ml_dtypes, and cost more than a small model's whole run.
namespace ferrule::python {

namespace nb = nanobind;

/// Must be called once before the rest.
void import_numpy();

/// Text both ways. Bytes that are not UTF-8 survive as surrogates, as in file names.
nb::str to_python(std::string_view text);
std::string to_text(nb::handle text);

/// The `numpy.dtype` of a type; a sequence and an optional give their name.
nb::object to_python(DType dtype);

/// An array, a list for a sequence, and its item or None for an optional.
nb::object to_python(Tensor tensor);

/// The inverse, for the input that `expected` describes. An array is borrowed if it is dense, aligned and in native
/// byte order, and copied otherwise; the tensor is valid as long as `keep` holds what was added to it.
Tensor to_tensor(nb::handle value, const TensorInfo& expected, std::vector<nb::object>& keep);

/// A tensor over an array that is to be written.
Tensor to_buffer(nb::handle value);

}  // namespace ferrule::python

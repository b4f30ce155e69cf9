#pragma once

#include "arrays.h"
#include "backends/cuda/host/plugin.h"

// Between arrays on a GPU and tensors, through DLPack.
namespace ferrule::python {

/// Whether a value says that it lies on a CUDA device.
bool is_on_card(nb::handle value);

/// A tensor over such a value, valid as long as `keep` holds what was added to it. The value's owner is asked to make
/// CUDA's legacy default stream wait for it.
Tensor to_card_tensor(nb::handle value, std::vector<nb::object>& keep);

/// A `CardArray` for an output that was left on the card, or a NumPy array for a type that DLPack lacks.
nb::object to_card_array(Tensor tensor, cuda::Backend& backend);

void bind_card_array(nb::module_& module);

}  // namespace ferrule::python

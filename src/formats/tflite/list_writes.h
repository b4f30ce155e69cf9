#pragma once

#include "formats/tflite/file.h"

namespace ferrule::tflite {

/// The converter spells a write to a tensor list as the rows before it, the item and the rows after it, joined. This
/// turns each back into a `TensorListSetItem` of the tensor, the index and the item, which loops can see through.
void restore_list_writes(Subgraph& graph);

}  // namespace ferrule::tflite

#pragma once

#include "ir/builder.h"

// A TensorList or a TensorArray is a sequence. One whose items have one shape is kept as a view of a dense tensor,
// through which its readers look, so that a recurrent network needs no sequence at all when it runs. A list to which
// nothing has been written has no item type yet.
namespace ferrule::tensorflow {

/// The list of the slices of a tensor along its first axis.
Value list_of(Value rows);

/// The items of a list as one tensor. If nothing has been written to it, they are zeros of the type `item`.
Value rows_of(Value list, const Type& item);

/// The list itself, or if nothing has been written to it, one of zeros that has a type. Open sizes are 0 in those.
Value with_items(Value list, const Type& item);

}  // namespace ferrule::tensorflow

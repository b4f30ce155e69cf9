#pragma once

namespace ferrule {

/// Sets whether this thread does all the parts of its jobs itself, and leaves every `ThreadPool`'s workers asleep. That
/// is for a caller who keeps the other cores busy already.
void set_solo(bool is_solo);

}  // namespace ferrule

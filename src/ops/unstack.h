#pragma once

#include "ir/builder.h"

namespace ferrule {

/// `unstack_items` along the first axis, where the items are too many to list.
struct UnstackItems {
  static constexpr std::string_view name = "unstack_items";

  static Type infer(Builder&, const Values& in);
  static Value lower(Builder& b, const Values& in);
};

}  // namespace ferrule

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ferrule/tensor.h"

namespace ferrule {

/// The immutable content of a file or a buffer, with what keeps it alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  /// Maps a file into memory. An error names the cause but not the file.
  static Bytes map(const std::string& path);
  static Bytes own(std::string content);

  /// The numeric tensor whose elements are `payload`, a part of these bytes; fails if the sizes disagree. A large
  /// tensor is not copied, and so may be unaligned: read it with `widen`, `copy_elements` or unaligned loads.
  Tensor tensor(DType dtype, Sizes shape, std::string_view payload) const;
};

/// If the range lies in a mapped file, maps all its pages at once, which is much quicker than faulting them in.
void prefault(const void* data, size_t bytes);

/// If the range lies in a mapped file, takes its pages out of resident memory. They come back when they are read.
void release(const void* data, size_t bytes);

}  // namespace ferrule

#pragma once

#include <optional>

#include "core/bytes.h"

// NumPy's files: .npy holds one array, and .npz is a zip archive of them.
namespace ferrule::npy {

struct Array {
  std::string name;  ///< Empty outside an archive.
  Tensor tensor;
  /// NumPy saves the types of ml_dtypes as bare bytes, which are read as unsigned integers of that size.
  bool is_untyped = false;
};

/// Reads a .npy file of either byte order and either axis order. The tensor is aligned, and may share the bytes.
Array read_array(const Bytes& file);

bool is_archive(std::string_view content);

/// Reads a .npz file, compressed or not.
std::vector<Array> read_archive(const Bytes& file);

/// Any file of a zip archive, which may follow other bytes, as in a TFLite model. Fails if it is over the limit.
Bytes read_member(const Bytes& file, const std::string& name, size_t most_bytes);

/// The type that holds a tensor in a file: its own, or the next wider one that NumPy has.
DType stored_type(DType dtype);

/// The content of a .npy file, for a tensor of numbers or strings.
std::string write_array(const Tensor& tensor);

/// The content of a .npz file.
std::string write_archive(const std::vector<Array>& arrays);

}  // namespace ferrule::npy

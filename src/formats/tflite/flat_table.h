#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace ferrule::tflite {

/// A FlatBuffers table, read by slot number. Each field is verified as it is read, so no schema is needed, and a
/// damaged one is an error. An absent table is like one whose fields are all absent.
class FlatTable {
 public:
  FlatTable() = default;
  static FlatTable root(std::string_view file);

  explicit operator bool() const { return table_ != nullptr; }
  /// The number of slots that the table may have fields in.
  int slots() const;
  bool has(int slot) const;

  template <class T>
  T scalar(int slot, T fallback = {}) const {
    if (const uint8_t* stored = field(slot, sizeof(T))) std::memcpy(&fallback, stored, sizeof(T));
    return fallback;
  }

  /// The payload of a string, or of a vector whose elements have this width.
  std::string_view bytes(int slot, size_t width = 1) const;

  /// A vector of `Stored` scalars.
  template <class Stored, class T = int64_t>
  std::vector<T> list(int slot) const {
    const std::string_view payload = bytes(slot, sizeof(Stored));
    std::vector<T> items(payload.size() / sizeof(Stored));
    for (size_t i = 0; i < items.size(); ++i) {
      Stored item;
      std::memcpy(&item, payload.data() + i * sizeof item, sizeof item);
      items[i] = item;
    }
    return items;
  }

  FlatTable table(int slot) const;
  std::vector<FlatTable> tables(int slot) const;

 private:
  FlatTable(std::string_view file, const uint8_t* table);
  const uint8_t* field(int slot, size_t width) const;
  const uint8_t* follow(const uint8_t* offset) const;

  std::string_view file_;
  const uint8_t* table_ = nullptr;
};

}  // namespace ferrule::tflite

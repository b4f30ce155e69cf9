#include "formats/tflite/flat_table.h"

#include <flatbuffers/table.h>

#include "core/check.h"

namespace ferrule::tflite {
namespace {

const uint8_t* start_of(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }
flatbuffers::Verifier verifier_of(std::string_view file) { return {start_of(file), file.size()}; }
const flatbuffers::Table& as_table(const uint8_t* table) { return *reinterpret_cast<const flatbuffers::Table*>(table); }
flatbuffers::voffset_t offset_of(int slot) { return static_cast<flatbuffers::voffset_t>(4 + 2 * slot); }

void expect_intact(bool verified) { expect(verified, "the file is damaged or cut short"); }

}  // namespace

FlatTable::FlatTable(std::string_view file, const uint8_t* table) : file_(file), table_(table) {
  expect_intact(verifier_of(file).VerifyTableStart(table));
}

FlatTable FlatTable::root(std::string_view file) {
  FlatTable outside;
  outside.file_ = file.substr(0, FLATBUFFERS_MAX_BUFFER_SIZE - 1);  // Only weights lie further on.
  return {outside.file_, outside.follow(start_of(file))};
}

int FlatTable::slots() const {
  return table_ != nullptr ? flatbuffers::ReadScalar<flatbuffers::voffset_t>(as_table(table_).GetVTable()) / 2 - 2 : 0;
}

bool FlatTable::has(int slot) const { return table_ != nullptr && as_table(table_).CheckField(offset_of(slot)); }

const uint8_t* FlatTable::field(int slot, size_t width) const {
  if (!has(slot)) return nullptr;
  const flatbuffers::voffset_t offset = as_table(table_).GetOptionalFieldOffset(offset_of(slot));
  expect_intact(verifier_of(file_).VerifyFieldStruct(table_, offset, width, 1));
  return table_ + offset;
}

const uint8_t* FlatTable::follow(const uint8_t* offset) const {
  const flatbuffers::uoffset_t distance = verifier_of(file_).VerifyOffset(offset, 0);
  expect_intact(distance != 0);
  return offset + distance;
}

std::string_view FlatTable::bytes(int slot, size_t width) const {
  if (!has(slot)) return {};
  const uint8_t* vector = follow(field(slot, 4));
  expect_intact(verifier_of(file_).VerifyVectorOrString(vector, width));
  return {reinterpret_cast<const char*>(vector) + 4, flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector) * width};
}

FlatTable FlatTable::table(int slot) const {
  return has(slot) ? FlatTable(file_, follow(field(slot, 4))) : FlatTable();
}

std::vector<FlatTable> FlatTable::tables(int slot) const {
  const std::string_view offsets = bytes(slot, 4);
  std::vector<FlatTable> found;
  for (size_t at = 0; at < offsets.size(); at += 4) found.push_back({file_, follow(start_of(offsets) + at)});
  return found;
}

}  // namespace ferrule::tflite

#include <zip.h>

#include "core/check.h"
#include "core/memory.h"
#include "formats/npy/npy.h"

namespace ferrule::npy {
namespace {

constexpr std::string_view kSuffix = ".npy";
// NumPy's compression cannot reach this ratio. Other methods, and entries that overlap, can reach any.
constexpr size_t kMostExpansion = 1100;
constexpr size_t kAlwaysUnpacked = 64 << 20;

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Source buffer_source(std::string_view content) {
  Source source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive) fail("the archive is damaged or cut short: {}", zip_error_strerror(&error));
  zip_source_keep(source.get());  // The archive took a reference.
  return archive;
}

void check(bool succeeded, const Archive& archive) {
  if (!succeeded) fail("{}", zip_strerror(archive.get()));
}

Bytes extract(const Archive& archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive.get(), entry.index, 0),
                                                                zip_fclose);
  check(file != nullptr, archive);
  const std::shared_ptr<std::byte> memory = allocate(entry.size);
  // The checksum is verified by the read that finds the end.
  char extra = 0;
  if (zip_fread(file.get(), memory.get(), entry.size) != static_cast<zip_int64_t>(entry.size) ||
      zip_fread(file.get(), &extra, 1) != 0) {
    fail("the archive is damaged: {}", zip_file_strerror(file.get()));
  }
  return {{reinterpret_cast<const char*>(memory.get()), entry.size}, memory};
}

}  // namespace

bool is_archive(std::string_view content) { return content.starts_with("PK"); }

std::vector<Array> read_archive(const Bytes& file) {
  const Archive archive = open_archive(buffer_source(file.view), ZIP_RDONLY);
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive.get(), 0));
  size_t room = kAlwaysUnpacked + kMostExpansion * file.view.size();
  for (size_t i = 0; i < entries.size(); ++i) {
    check(zip_stat_index(archive.get(), i, 0, &entries[i]) == 0, archive);
    expect(entries[i].size <= room, "the archive unpacks to more than {} times its size", kMostExpansion);
    room -= entries[i].size;
  }
  std::vector<Array> arrays;
  for (const zip_stat_t& entry : entries) {
    std::string_view name = entry.name;
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    arrays.push_back(with_context([&] { return fmt::format("array \"{}\"", name); },
                                  [&] { return read_array(extract(archive, entry)); }));
    arrays.back().name = name;
  }
  return arrays;
}

Bytes read_member(const Bytes& file, const std::string& name, size_t most_bytes) {
  const Archive archive = open_archive(buffer_source(file.view), ZIP_RDONLY);
  zip_stat_t entry;
  expect(zip_stat(archive.get(), name.c_str(), 0, &entry) == 0, "the archive has no file \"{}\"", name);
  expect(entry.size <= most_bytes, "\"{}\" is over the limit of {} bytes", name, most_bytes);
  return extract(archive, entry);
}

std::string write_archive(const std::vector<Array>& arrays) {
  // libzip writes nothing for an empty archive, which is just its end record.
  if (arrays.empty()) return std::string("PK\x05\x06").append(18, '\0');
  const Source buffer = buffer_source({});
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  std::vector<std::string> contents;
  contents.reserve(arrays.size());  // They are read when the archive closes, and must not move.
  for (const Array& array : arrays) {
    Source source = buffer_source(contents.emplace_back(write_array(array.tensor)));
    const std::string name = array.name + std::string(kSuffix);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source.get(), ZIP_FL_ENC_GUESS);
    if (index < 0) fail("array \"{}\": {}", array.name, zip_strerror(archive.get()));
    std::ignore = source.release();
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0, archive);
  }
  check(zip_close(archive.get()) == 0, archive);
  std::ignore = archive.release();
  contents.clear();

  zip_stat_t status;
  expect(zip_source_stat(buffer.get(), &status) == 0 && zip_source_open(buffer.get()) == 0, "cannot make an archive");
  std::string content(status.size, '\0');
  expect(zip_source_read(buffer.get(), content.data(), status.size) == std::ssize(content), "cannot make an archive");
  return content;
}

}  // namespace ferrule::npy

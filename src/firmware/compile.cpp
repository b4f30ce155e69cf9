#include "firmware/compile.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/output_file.h"

namespace ferrule {
namespace {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    path_ = std::filesystem::temp_directory_path(error) / "ferrule-XXXXXX";
    expect(!error && mkdtemp(path_.data()) != nullptr, "cannot make a temporary folder to compile in");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path(std::string_view name) const { return fmt::format("{}/{}", path_, name); }
  std::string quoted(std::string_view name) const { return "'" + c::replaced(path(name), "'", "'\\''") + "'"; }
  std::string read(std::string_view name) const {
    std::ifstream file(path(name), std::ios::binary);
    expect(file.good(), "the compiler wrote no {}", name);
    return (std::ostringstream() << file.rdbuf()).str();
  }

 private:
  std::string path_;
};

/// The bytes of the sections of an ELF program that are loaded and have content.
int64_t loaded_bytes(std::string_view elf) {
  constexpr uint64_t kNoContent = 8;
  constexpr uint64_t kIsLoaded = 2;
  expect(elf.starts_with("\177ELF") && elf.size() > 5 && elf[5] == 1, "the compiler made no little-endian ELF program");
  const auto number = [&](size_t at, size_t width) {
    expect(at < elf.size() && width <= elf.size() - at, "the compiler's program is cut short");
    uint64_t value = 0;
    while (width-- > 0) value = value << 8 | static_cast<uint8_t>(elf[at + width]);
    return value;
  };
  const size_t word = elf[4] == 1 ? 4 : 8;
  uint64_t total = 0;
  for (size_t i = 0; i < number(36 + 3 * word, 2); ++i) {
    const size_t section = number(24 + 2 * word, word) + i * number(34 + 3 * word, 2);
    if (number(section + 4, 4) != kNoContent && (number(section + 8, word) & kIsLoaded) != 0)
      total += number(section + 8 + 3 * word, word);
  }
  return static_cast<int64_t>(total);
}

/// A line of -fstack-usage is "file:line:function", a tab, and the bytes. The parts of a function that the compiler has
/// split may call each other, and its copies do not.
c::Frames frames_in(std::string_view report) {
  std::map<std::pair<std::string, bool>, int64_t> largest;
  for (const std::string_view line : c::split(report, "\n")) {
    const std::vector<std::string_view> fields = c::split(line, "\t");
    if (fields.size() < 3) continue;
    const std::string_view place = fields[fields.size() - 3];
    const std::string_view name = place.substr(place.rfind(':') + 1);
    int64_t& bytes = largest[{std::string(name.substr(0, name.find('.'))), name.find(".part") != std::string::npos}];
    bytes = std::max<int64_t>(bytes, std::strtoll(fields[fields.size() - 2].data(), nullptr, 10));
  }
  c::Frames frames;
  for (const auto& [function, bytes] : largest) frames[function.first] += bytes;
  return frames;
}

}  // namespace

Compiled compile(const std::string& compiler, const std::string& source, const c::Names& entries) {
  const TemporaryFolder folder;
  write_file(folder.path("net.c"), {source});
  std::string roots = "-Wl,-e," + entries[0];
  for (const std::string& entry : entries) roots += " -Wl,-u," + entry;
  const std::string command = fmt::format(
      "({0} -fno-lto -fstack-usage -c {1} -o {2} && {0} -nostartfiles -Wl,--gc-sections {3} {2} -lm -o {4}) >&2",
      compiler, folder.quoted("net.c"), folder.quoted("net.o"), roots, folder.quoted("net.elf"));
  expect(std::system(command.c_str()) == 0, "\"{}\" could not compile and link the network", compiler);
  Compiled compiled = {loaded_bytes(folder.read("net.elf")), frames_in(folder.read("net.su"))};
  expect(compiled.frames.contains(entries[0]), "\"{}\" did not report the stack of {}", compiler, entries[0]);
  return compiled;
}

}  // namespace ferrule

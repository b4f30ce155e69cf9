// Weights files: tensor records back to back, with no names and no count.
#include <cstring>
#include <filesystem>

#include "formats/file_log.h"
#include "formats/paddle/program.h"
#include "formats/protobuf.h"

namespace ferrule::paddle {
namespace {

namespace fs = std::filesystem;
using Parameters = std::map<std::string, Tensor>;

constexpr std::string_view kAdvice = "use the weights that were exported together with this model";

class RecordReader {
 public:
  explicit RecordReader(Bytes bytes) : bytes_(std::move(bytes)), rest_(bytes_.view) {}

  size_t left() const { return rest_.size(); }

  Tensor read(const std::string& name, const Declaration& declared) {
    expect(left() > 0, "the file ends before the parameter \"{}\"; {}", name, kAdvice);
    expect(number<uint32_t>() == 0, "these are not Paddle inference weights; {}", kAdvice);
    for (auto levels = number<uint64_t>(); levels > 0; --levels) take(number<uint64_t>());
    number<uint32_t>();  // A second version.
    const Message desc(take(number<uint32_t>()));
    const std::optional<DType> dtype = dtype_of_code(desc.integer(1));
    expect(dtype.has_value(), "the parameter \"{}\" has the unsupported element type {}", name, desc.integer(1));
    const Sizes shape = desc.integers(2);
    // Paddle's quantisers store int8 values under a float declaration, and a single value with either rank.
    const bool same_type = *dtype == declared.dtype || *dtype == DType::i8 || declared.dtype == DType::i8;
    const bool same_shape =
        shape == declared.shape || (product(shape) == 1 && (declared.shape.empty() || declared.shape == Sizes{1}));
    expect(same_type && same_shape, "the model needs {}{} for \"{}\", but the file has {}{}; {}", declared.dtype,
           declared.shape, name, *dtype, shape, kAdvice);
    return bytes_.tensor(*dtype, shape, take(checked_mul(product(shape), static_cast<int64_t>(size_of(*dtype)))));
  }

 private:
  std::string_view take(uint64_t count) {
    expect(count <= left(), "the file is cut short; copy or download it again");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  Bytes bytes_;
  std::string_view rest_;
};

Parameters read_records(const Bytes& bytes, const Program& program, const NameSet& names) {
  expect(!bytes.view.starts_with('\x80'),
         "this is a Python pickle, such as a training checkpoint (.pdparams); export the network with paddle.jit.save "
         "and use the .pdiparams file that it writes");
  expect(!bytes.view.starts_with("version https://git-lfs"),
         "this is a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
  RecordReader reader(bytes);
  Parameters parameters;
  for (const std::string& name : names) parameters[name] = reader.read(name, program.declaration(name));
  expect(reader.left() == 0, "{} bytes are left after the model's {} parameters; {}", reader.left(), names.size(),
         kAdvice);
  return parameters;
}

Parameters read_file(const fs::path& path, const Program& program, const NameSet& names) {
  return with_context([&] { return fmt::format("weights file {}", path.string()); },
                      [&] { return read_records(map_model_file(path.string()), program, names); });
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Paddle 1 may save each parameter in a file of its name.
Parameters read_folder(const fs::path& folder, const Program& program) {
  Parameters parameters;
  for (const std::string& name : program.parameters) {
    const fs::path relative = fs::path(name).lexically_normal();
    expect(!relative.empty() && relative.is_relative() && *relative.begin() != "..",
           "the parameter \"{}\" names a file outside the model's folder", name);
    parameters.merge(read_file(folder / relative, program, {name}));
  }
  return parameters;
}

}  // namespace

Parameters read_parameters(const Program& program, const Origin& origin) {
  if (origin.weights) {
    return with_context([] { return "weights file"; },
                        [&] { return read_records(*origin.weights, program, program.parameters); });
  }
  if (program.parameters.empty()) return {};
  expect(!origin.path.empty(), "a Paddle model keeps its weights in a .pdiparams file: pass that as `weights`");
  const fs::path folder = fs::path(origin.path).parent_path();
  const auto beside = [&](const char* extension) { return fs::path(origin.path).replace_extension(extension); };
  for (const fs::path& path : {beside(".pdiparams"), beside(".PDIPARAMS"), folder / "__params__", folder / "params"}) {
    if (is_file(path)) return read_file(path, program, program.parameters);
  }
  if (is_file(folder / *program.parameters.begin())) return read_folder(folder, program);
  if (is_file(beside(".pdparams"))) return read_file(beside(".pdparams"), program, program.parameters);
  const bool is_folder = fs::path(origin.path).filename() == "__model__";
  fail("the weights file {} is missing: put it there, or name it with --weights (`weights=` in Python)",
       (is_folder ? folder / "__params__" : beside(".pdiparams")).string());
}

}  // namespace ferrule::paddle

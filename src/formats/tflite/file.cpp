#include "formats/tflite/file.h"

#include <algorithm>
#include <array>
#include <set>

#include "formats/tflite/list_writes.h"

namespace ferrule::tflite {
namespace {

constexpr std::optional<DType> kNone = std::nullopt;

// By the file's number, from circle's -5.
constexpr int kLowestType = -5;
constexpr auto kTypes = [] {
  using enum DType;
  return std::to_array<std::optional<DType>>({f32,    f32,     f32, f32,  u4, f32, f16,      i32,   u8,     i64,
                                              string, boolean, i16, f32,  i8, f64, kNone,    u64,   string, sequence,
                                              u32,    u16,     i4,  bf16, i2, u4,  f8e4m3fn, f8e5m2});
}();

template <class T>
const T& item(const std::vector<T>& list, int64_t index, std::string_view what) {
  expect(index >= 0 && index < std::ssize(list), "the file is damaged: it has no {} {}", what, index);
  return list[index];
}

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

/// circle's ATTENTION changes its two caches where they lie. Each that is not a variable gets a further output.
void add_cache_outputs(Subgraph& graph) {
  std::set<int64_t> seen;
  for (Operator& op : graph.operators) {
    if (op.kind != "ATTENTION" || op.is_custom || op.inputs.size() < 10) continue;
    for (const int64_t cache : std::span(op.inputs).subspan(8, 2)) {
      if (cache < 0 || graph.tensors[cache].is_variable || !seen.insert(cache).second) continue;
      op.outputs.push_back(std::ssize(graph.tensors));
      graph.caches.push_back(op.outputs.back());
      graph.tensors.emplace_back(TensorInfo(graph.tensors[cache])).name += ".next";
    }
  }
}

class Parser {
 public:
  explicit Parser(File& file)
      : file_(file), model_(FlatTable::root(file.bytes.view)), buffers_(model_.tables(4)), codes_(model_.tables(1)) {}

  void parse() {
    for (const FlatTable& table : model_.tables(2)) file_.subgraphs.push_back(subgraph(table));
    for (const FlatTable& table : model_.tables(7)) file_.signatures.push_back(signature(table));
    if (model_.has(3)) file_.metadata["description"] = text(model_, 3);
    for (const FlatTable& entry : model_.tables(6)) {
      const std::string_view content = buffer(entry.scalar<uint32_t>(1));
      spend(content.size());
      const std::string_view trimmed = content.substr(0, content.find_last_not_of('\0') + 1);
      if (!trimmed.empty() && is_text(trimmed)) file_.metadata[text(entry, 0)] = trimmed;
    }
  }

 private:
  /// Tables may share what they point to, so a small file could otherwise unfold into any amount of memory.
  void spend(size_t bytes) {
    spent_ += bytes + 4;
    expect(spent_ <= 8 * file_.bytes.view.size(), "the file is damaged: its tables overlap");
  }

  std::string text(const FlatTable& table, int slot) {
    spend(table.bytes(slot).size());
    return std::string(table.bytes(slot));
  }

  Sizes integers(const FlatTable& table, int slot) {
    spend(table.bytes(slot, 4).size());
    return table.list<int32_t>(slot);
  }

  Sizes tensor_indices(const FlatTable& table, int slot, const Subgraph& graph, bool optional = false) {
    Sizes indices = integers(table, slot);
    for (const int64_t index : indices) {
      if (index != -1 || !optional) item(graph.tensors, index, "tensor");
    }
    return indices;
  }

  /// Bytes that lie in a vector, or else after the FlatBuffer at the offset and size in a pair of slots.
  std::string_view payload(const FlatTable& table, int vector_slot, int offset_slot) const {
    const auto offset = table.scalar<uint64_t>(offset_slot);
    const auto size = table.scalar<uint64_t>(offset_slot + 1);
    if (offset <= 1) return table.bytes(vector_slot);
    const std::string_view all = file_.bytes.view;
    expect(offset <= all.size() && size <= all.size() - offset,
           "the file is cut short: some of its weights are missing");
    return all.substr(offset, size);
  }

  std::string_view buffer(int64_t index) const {
    return index == 0 ? "" : payload(item(buffers_, index, "buffer"), 0, 1);
  }

  void read_quantization(const FlatTable& table, TensorInfo& info) {
    const auto details = table.scalar<uint8_t>(4);
    if (details == (file_.is_circle ? 3 : 2)) {
      info.blocks = table.table(5);
    } else if (details != 0) {
      info.refusal = "a custom, MX or multi-axis quantisation";
    }
    spend(table.bytes(2, 4).size() + table.bytes(3, 8).size());
    // Old converters gave a bias the axis of its weights.
    Quantization found = {table.list<float, float>(2), table.list<int64_t>(3),
                          info.shape.size() == 1 ? 0 : table.scalar<int32_t>(6)};
    if (std::ranges::all_of(found.scales, [](float scale) { return scale == 0; })) return;
    if (std::ranges::adjacent_find(found.zero_points, std::not_equal_to()) == found.zero_points.end()) {
      found.zero_points.resize(1);
    }
    if (found.is_per_tensor()) found.axis = 0;
    info.quantization = std::move(found);
  }

  TensorInfo tensor(const FlatTable& table) {
    TensorInfo info = {.name = text(table, 3),
                       .storage = table.scalar<Storage>(1),
                       .shape = integers(table, 0),
                       .signature = integers(table, 7),
                       .has_rank = table.scalar<uint8_t>(8) != 0,
                       .is_variable = table.scalar<uint8_t>(5) != 0,
                       .data = buffer(table.scalar<uint32_t>(2)),
                       .sparsity = table.table(6)};
    if (info.signature.size() != info.shape.size()) info.signature = info.shape;
    read_quantization(table.table(4), info);
    if (file_.is_circle && table.scalar<int8_t>(10) != 0) info.refusal = "Huffman compression";
    if (!file_.is_circle && table.scalar<uint32_t>(10) != 0) info.refusal = "its data in another file";
    return info;
  }

  int builtin_code(const FlatTable& code) const {
    const int old = code.scalar<int8_t>(0);  // NOLINT(bugprone-signed-char-misuse): circle's own codes are negative.
    return file_.is_circle && old < 0 ? old : std::max(old, code.scalar<int32_t>(3));
  }

  Operator node(const FlatTable& table, const Subgraph& graph) {
    const FlatTable& code = item(codes_, table.scalar<uint32_t>(0), "operator code");
    const std::string builtin = builtin_name(builtin_code(code));
    const int tag = table.scalar<uint8_t>(3);
    return {.kind = builtin == "CUSTOM" ? text(code, 1) : builtin,
            .is_custom = builtin == "CUSTOM",
            .inputs = tensor_indices(table, 1, graph, true),
            .outputs = tensor_indices(table, 2, graph),
            .intermediates = tensor_indices(table, 8, graph, true),
            .options_tag = tag != 0 ? tag : kSecondUnion + table.scalar<uint8_t>(11),
            .options = table.table(tag != 0 ? 4 : 12),
            .custom_options = payload(table, 5, 9)};
  }

  Subgraph subgraph(const FlatTable& table) {
    Subgraph graph;
    std::set<std::string> names;
    for (const FlatTable& entry : table.tables(0)) {
      TensorInfo info = tensor(entry);
      if (info.name.empty()) info.name = fmt::format("tensor_{}", graph.tensors.size());
      while (!names.insert(info.name).second) info.name += fmt::format("_{}", graph.tensors.size());
      graph.tensors.push_back(std::move(info));
    }
    graph.inputs = tensor_indices(table, 1, graph);
    graph.outputs = tensor_indices(table, 2, graph);
    for (const FlatTable& entry : table.tables(3)) graph.operators.push_back(node(entry, graph));
    restore_list_writes(graph);
    add_cache_outputs(graph);
    return graph;
  }

  Signature signature(const FlatTable& table) {
    Signature found = {text(table, 2), table.scalar<uint32_t>(4)};
    for (const int slot : {0, 1}) {
      for (const FlatTable& entry : table.tables(slot)) {
        const Port port = {text(entry, 0), entry.scalar<uint32_t>(1)};
        item(file_.subgraph(found.subgraph).tensors, port.tensor, "tensor");
        (slot == 0 ? found.inputs : found.outputs).push_back(port);
      }
    }
    return found;
  }

  File& file_;
  FlatTable model_;
  std::vector<FlatTable> buffers_;
  std::vector<FlatTable> codes_;
  size_t spent_ = 0;
};

}  // namespace

DType TensorInfo::dtype() const {
  expect(refusal.empty(), "the tensor \"{}\" has {}, which is not supported", name, refusal);
  const int place = static_cast<int>(storage) - kLowestType;
  const std::optional<DType> found = place >= 0 && place < std::ssize(kTypes) ? kTypes[place] : kNone;
  if (!found) fail("the tensor \"{}\" has the element type {}, which is not supported", name, place + kLowestType);
  return *found;
}

File::File(Bytes content) : bytes(std::move(content)), is_circle(bytes.view.substr(4, 4) == "CIR0") {
  Parser(*this).parse();
}

const Subgraph& File::subgraph(int64_t index) const { return item(subgraphs, index, "subgraph"); }

}  // namespace ferrule::tflite

#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "cli/feeds.h"
#include "core/elements.h"
#include "core/output_file.h"
#include "core/text.h"
#include "formats/npy/npy.h"
#include "runtime/session.h"

namespace ferrule::cli {
namespace {

/// Adds an output as plain arrays. A sequence's items are NAME.0, NAME.1 and so on, and an empty optional adds none.
void flatten(const std::string& name, const Tensor& tensor, std::vector<npy::Array>& arrays) {
  if (!is_container(tensor.dtype())) return arrays.push_back({name, tensor});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string item = tensor.dtype() == DType::sequence ? fmt::format("{}.{}", name, i) : name;
    flatten(item, tensor.elements<Tensor>()[i], arrays);
  }
}

/// The first elements, in row-major order.
Json values_of(const Tensor& tensor, int64_t count) {
  const Tensor head = Tensor::borrow(tensor.dtype(), {count}, tensor.data());
  if (head.dtype() == DType::string) return head.elements<std::string>();
  Json values = Json::array();
  if (is_float(head.dtype())) {
    for (const double value : widen<double>(head)) values.push_back(json_number(value));
  } else if (head.dtype() == DType::u64) {
    for (const uint64_t value : widen<uint64_t>(head)) values.push_back(value);
  } else {
    for (const int64_t value : widen<int64_t>(head)) {
      values.push_back(head.dtype() == DType::boolean ? Json(value != 0) : Json(value));
    }
  }
  return values;
}

std::string preview(const Tensor& tensor) {
  constexpr int64_t kMostShown = 10;
  std::vector<std::string> shown;
  for (const Json& value : values_of(tensor, std::min(tensor.size(), kMostShown))) {
    const bool is_special = value.is_string() && is_float(tensor.dtype());
    shown.push_back(value.is_number_float() ? fmt::format("{:.5g}", value.get<double>())
                    : is_special            ? value.get<std::string>()
                                            : to_text(value));
  }
  return join(shown, " ") + (tensor.size() > kMostShown ? " ..." : "");
}

class Run final : public Command {
 public:
  Run() : Command("run", "Run a model on NumPy files") {
    add({feeds_.input(),
         {"-o,--out", &out_, "OUT.npz", "Where to write the outputs; one sole output may go to a .npy"}});
    add(shared_.reading());
    add(shared_.running());
  }

  int run() override {
    const Options options = shared_.options();
    const Session session(Network(shared_.model, options), options);
    feeds_.expect_unread(out_, session.network());
    expect_distinct(out_, options.weights);
    Tensors outputs;
    session.run(session.arrange(feeds_.read(session.network())), outputs);

    std::vector<npy::Array> arrays;
    std::set<std::string> seen;  // A file may list an output twice.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = session.outputs()[i].name;
      if (seen.insert(name).second) flatten(name, outputs[i], arrays);
    }
    if (!out_.empty()) write(arrays);
    report(arrays);
    return 0;
  }

 private:
  void write(const std::vector<npy::Array>& arrays) const {
    if (!lowercase(out_).ends_with(".npy")) return write_file(out_, {npy::write_archive(arrays)});
    if (arrays.size() != 1) {
      throw UsageError(fmt::format("{} can hold one array, but there are {}: write a .npz, or choose one with --output",
                                   out_, arrays.size()));
    }
    write_file(out_, {npy::write_array(arrays[0].tensor)});
  }

  void report(const std::vector<npy::Array>& arrays) const {
    Json outputs = Json::array();
    std::vector<std::vector<std::string>> rows;
    for (const auto& [name, tensor, is_untyped] : arrays) {
      rows.push_back({name, to_string(type_of(tensor)), preview(tensor)});
      outputs.push_back({{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}});
      if (shared_.json && out_.empty()) outputs.back()["data"] = values_of(tensor, tensor.size());
    }
    if (shared_.json) return print(to_text({{"outputs", std::move(outputs)}}));
    print_table(rows, "lll");
  }

  SharedOptions shared_;
  FeedOptions feeds_;
  std::string out_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace ferrule::cli

#include "formats/paddle/paddle.h"

#include <algorithm>

#include "formats/paddle/scope.h"
#include "formats/paddle/table.h"
#include "formats/protobuf.h"
#include "formats/sizes.h"

namespace ferrule::paddle {
namespace {

bool is_pir(std::string_view content) {
  const std::string_view head = content.substr(0, 256);
  return head.find('{') < head.find("\"base_code\"") && head.find("\"pir\"") != std::string_view::npos;
}

/// The first field is a block, which starts with its number, 0, and its parent's, -1.
bool is_legacy(std::string_view content) {
  const std::vector<Message::Field> fields = Message::peek(content, 1);
  return !fields.empty() && fields[0].number == 1 &&
         fields[0].bytes.starts_with(std::string_view("\x08\x00\x10\xff\xff", 5));
}

Program read_program(std::string_view content) {
  try {
    return is_pir(content) ? read_pir(content) : read_legacy(content);
  } catch (const Error& error) {
    fail("this Paddle program is cut short or damaged; copy or export it again ({})", error.what());
  }
}

/// The ports that the user named, which may be any variables, or else the program's own.
std::vector<Port> chosen_ports(const Names& names, const std::vector<Port>& own, const Program& program) {
  if (names.empty()) return own;
  std::vector<Port> ports;
  for (const std::string& name : names) {
    const auto port = std::ranges::find(own, name, &Port::name);
    program.declaration(ports.emplace_back(port != own.end() ? *port : Port{name, name}).variable);
  }
  return ports;
}

NameSet variables_of(const std::vector<Port>& ports) {
  NameSet variables;
  for (const Port& port : ports) variables.insert(port.variable);
  return variables;
}

class PaddleFile : public ModelFile {
 public:
  explicit PaddleFile(const Origin& origin) : program_(read_program(origin.bytes.view)) {
    format = "Paddle";
    metadata = {{"form", program_.is_pir ? "PIR" : "legacy"}, {"version", std::to_string(program_.version)}};
    expect(origin.selection.signature.empty(), "a Paddle model has no signatures");
    expect(!program_.outputs.empty() || !origin.selection.outputs.empty(),
           "this Paddle program has no outputs, as when it was saved for training; export it with paddle.jit.save");
    select(origin.selection);
    resolve(program_.main);
    parameters_ = read_parameters(program_, origin);
  }

  Values build(Builder& b, const Values& arguments) const override {
    Scope scope(b, program_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      scope.set(program_.inputs[i].variable, arguments[i]);
      if (cut_.contains(program_.inputs[i].variable)) scope.fix(program_.inputs[i].variable);
    }
    for (const auto& [name, tensor] : parameters_) scope.set(name, b.constant(tensor));
    scope.run(program_.main);
    Values results;
    for (const Port& port : program_.outputs) results.push_back(scope[port.variable]);
    return results;
  }

 private:
  void select(const Selection& selection) {
    program_.outputs = chosen_ports(selection.outputs, program_.outputs, program_);
    std::vector<Port> chosen = chosen_ports(selection.inputs, {}, program_);
    cut_ = variables_of(chosen);
    const NameSet needed = prune(program_.main, variables_of(program_.outputs), cut_);
    const bool is_whole = selection.inputs.empty() && selection.outputs.empty();
    for (const Port& port : program_.inputs) {
      if (!cut_.contains(port.variable) && (is_whole || needed.contains(port.variable))) chosen.push_back(port);
    }
    program_.inputs = std::move(chosen);
    for (const Port& port : program_.inputs) {
      const Declaration& declared = program_.declaration(port.variable);
      inputs.push_back({port.name, declared.dtype, open_shape(port.name + ".", declared.shape)});
    }
    for (const Port& port : program_.outputs) outputs.push_back({port.name});
  }

  /// Counts the operators and finds their rows.
  void resolve(Block& block) {
    for (Operation& op : block) {
      for (Block& body : op.blocks) resolve(body);
      if (op.kind == Operation::Kind::move) continue;
      const bool is_first = ++operators[op.type] == 1;
      if (op.kind != Operation::Kind::plain) continue;
      const Row* row = find_row(op.type, program_.is_pir);
      if (row == nullptr && is_first) unsupported.push_back(op.type);
      if (row != nullptr && program_.is_pir) name_slots(op, *row);
    }
  }

  Program program_;
  NameSet cut_;  ///< The variables that the user made inputs.
  std::map<std::string, Tensor> parameters_;
};

bool recognizes(std::string_view content) { return is_pir(content) || is_legacy(content); }

std::unique_ptr<ModelFile> open(const Origin& origin) { return std::make_unique<PaddleFile>(origin); }

}  // namespace

const Format kFormat = {"Paddle", recognizes, open};

}  // namespace ferrule::paddle

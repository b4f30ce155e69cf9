#include "firmware/convert.h"

#include "core/output_file.h"
#include "core/text.h"
#include "firmware/compile.h"
#include "firmware/interface.h"

namespace ferrule {
namespace {

/// The file's name as an identifier.
std::string prefix_of(const std::string& path) {
  std::string name = c::as_identifier(path.substr(path.rfind('/') + 1));
  name.resize(name.size() - 2);
  return name.empty() || name[0] == '_' || name[0] <= '9' ? "net" + name : name;
}

Graph fixed_graph(const Network& network) {
  std::vector<std::string> open;
  for (const InputSpec& input : network.inputs().first(network.required_inputs())) {
    with_context([&] { return fmt::format("input \"{}\"", input.name); }, [&] { c::type_name(input.dtype); });
    if (!input.shape || !is_constant(*input.shape))
      open.push_back(fmt::format("\"{}\" is {}", input.name, to_string(describe(input))));
  }
  expect(open.empty(), "C needs fixed sizes, but {}; give them with --shape NAME=1x3x224x224, or shapes= in Python",
         join(open));
  std::optional<Graph> graph = network.build();
  expect(graph.has_value(), "cannot write this model as C: its axes or ranks depend on the values of its inputs");
  return std::move(*graph);
}

}  // namespace

bool names_c_file(const std::string& path) { return lowercase(path).ends_with(".c"); }

std::string header_path(const std::string& path) { return path.substr(0, path.size() - 1) + "h"; }

Footprint convert_to_c(const Network& network, const std::string& path, const FirmwareOptions& options) {
  expect(names_c_file(path), "expected an output that ends in .c, got {}", path);
  return network.guarded([&] {
    Interface interface(network, fixed_graph(network), prefix_of(path));
    Footprint& needs = interface.needs;
    const std::string text = interface.source();
    if (!options.compiler.empty()) {
      const Compiled compiled = compile(options.compiler, text, interface.entries());
      needs.flash = compiled.flash_bytes;
      needs.stack = interface.stack(&compiled.frames);
    }
    expect(needs.ram() <= options.max_ram,
           "it needs {} bytes of RAM, over the limit of {}; {} are the stack, and {} the arena, which is fullest at {}",
           needs.ram(), options.max_ram, needs.stack, needs.arena,
           interface.routine.peak.empty() ? "the start" : join(interface.routine.peak));
    OutputFile source(path);
    OutputFile header(header_path(path));
    source.write(text);
    header.write(interface.header());
    source.commit_with(header);
    return needs;
  });
}

}  // namespace ferrule

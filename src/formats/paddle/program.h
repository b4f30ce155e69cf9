#pragma once

#include <map>
#include <set>

#include "formats/attributes.h"
#include "formats/model_file.h"

// What both forms of a Paddle program are read into. Names are variables: one may be written many times, also from
// inside a branch or a loop.
namespace ferrule::paddle {

using Names = std::vector<std::string>;
using NameSet = std::set<std::string>;

/// The variables that one argument or result of an operator stands for. In a PIR program it has a place and no name.
struct Slot {
  std::string name;
  Names variables;  ///< In a result, one that nothing reads has an empty name.
};

struct Operation;
using Block = std::vector<Operation>;

struct Operation {
  enum class Kind : uint8_t {
    plain,   ///< A row of the operator table.
    move,    ///< Copies all the variables of its input to those of its output at once.
    branch,  ///< Runs its first block if its input is true, and its second otherwise.
    loop,    ///< Runs its block while its input, which the block writes, is true.
  };
  Kind kind = Kind::plain;
  std::string type;
  /// For a branch or a loop, `prune` adds an input of the outer variables that it reads, and an output of those that it
  /// hands on.
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  Attributes attributes;
  std::vector<Block> blocks;

  static Operation move(Names from, Names to) {
    return {Kind::move, "assign", {{"X", std::move(from)}}, {{"Out", std::move(to)}}};
  }
};

/// A variable's declared type, or that of its items if it is an array. An open size is -1.
struct Declaration {
  DType dtype;
  Sizes shape;
};

/// An input or an output of the model.
struct Port {
  std::string name;
  std::string variable;
};

struct Program {
  bool is_pir = false;
  int64_t version = 0;
  Block main;
  std::map<std::string, Declaration> declarations;
  NameSet parameters;  ///< In the order of a combined weights file.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  /// Fails if the variable is not a tensor of a type that we know.
  const Declaration& declaration(const std::string& variable) const;
};

/// The deepest nesting of branches and loops.
constexpr int kMaxNesting = 60;

/// Reads a `.pdmodel` or `__model__` file.
Program read_legacy(std::string_view content);
/// Reads Paddle 3's `.json`.
Program read_pir(std::string_view content);

/// The element type that the legacy form gives a number, if we have it.
std::optional<DType> dtype_of_code(int64_t code);

/// A list attribute. It holds integers if all its items are, since a double would round the large ones.
Attributes::Content list_of(const std::vector<Attributes::Content>& items);

/// Finds the program's parameters, in the file that the user named or else beside the model, and checks them against
/// their declarations.
std::map<std::string, Tensor> read_parameters(const Program& program, const Origin& origin);

/// Drops what the `wanted` variables do not need, taking the `given` ones as known. Returns the variables that the
/// rest reads before it writes them.
NameSet prune(Block& block, const NameSet& wanted, const NameSet& given = {});

}  // namespace ferrule::paddle

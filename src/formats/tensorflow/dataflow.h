#pragma once

#include "formats/tensorflow/graph_def.h"

namespace ferrule::tensorflow {

/// A graph with its nodes in order, and with the branches and loops that its Switch, Merge, Enter and Exit nodes spell.
///
/// Each node lies in a region: the whole graph, one side of a Switch, or the frame of a loop. Regions nest, and a node
/// is in the innermost region of its inputs. Merge and Exit nodes lead back out.
class Dataflow {
 public:
  static constexpr int kTop = 0;
  static constexpr int kDead = -1;     ///< On the side of a Switch that a constant never takes.
  static constexpr int kTangled = -2;  ///< Reads from regions that do not nest.

  /// Merge nodes that choose by one selector, and so become one conditional.
  struct Choice {
    Endpoint selector;
    std::vector<int> regions;  ///< Of each side; false comes first.
    std::vector<int> merges;
  };

  struct Loop {
    struct Variable {
      int merge;
      Endpoint initial;
      Endpoint next;
    };
    std::vector<Variable> variables;
    std::vector<std::pair<int, int>> exits;  ///< Each Exit node, with the Merge whose last value it yields.
    std::optional<Endpoint> condition;
    int region = kDead;
  };

  /// `constant_flag` tells the value of a boolean Const node.
  Dataflow(Function function, const std::function<bool(const NodeDef&)>& constant_flag);

  const Function& function() const { return function_; }
  int region(int node) const { return places_[node].region; }

  /// The conditional of a Merge with several live inputs, and the loop of an Exit. Null for other nodes.
  const Choice* choice(int node) const { return places_[node].choice < 0 ? nullptr : &choices_[places_[node].choice]; }
  const Loop* loop(int node) const { return places_[node].loop < 0 ? nullptr : &loops_[places_[node].loop]; }

  /// Which input of a Merge comes from a region; by default, its first live one.
  int merged_input(int merge, int from = kDead) const;

  /// The nodes in and within `region` that some tensors need, in an order in which they can run. The variables of the
  /// region's own loop are taken as given, and control inputs are not followed.
  std::vector<int> needed(const Endpoints& tensors, int region = kTop) const;

  /// Whether a node is in a list that `needed` returned.
  bool is_among(int node, const std::vector<int>& needed) const;

 private:
  struct Region {
    int parent = kDead;
    int depth = 0;
    Endpoint selector = {-1, 0};  ///< Only for a side of a Switch.
    int side = 0;
    int sides = 0;
  };

  struct Place {
    int position = -1;
    int region = kTop;
    int choice = -1;
    int loop = -1;
    bool is_variable = false;  ///< A Merge at the head of a loop.
    std::vector<int> reads;    ///< The nodes that it needs the values of.
    std::vector<int> sides;    ///< For a Switch: the region of each output.
  };

  std::vector<std::vector<int>> find_loops();
  void sort(std::vector<std::vector<int>> waits);
  void place(int id);
  void place_switch(int id);
  void place_merge(int id);

  int region(Endpoint tensor) const;
  int innermost(int first, int second) const;
  int nested(const Region& region);
  std::optional<bool> constant(Endpoint flag) const;

  Function function_;
  std::function<bool(const NodeDef&)> constant_flag_;
  std::vector<Place> places_;
  std::vector<Region> regions_ = {{}};
  std::map<std::tuple<int, Endpoint, int>, int> region_ids_;
  std::vector<Choice> choices_;
  std::vector<Loop> loops_;
  std::map<std::string_view, int> loop_named_;
};

}  // namespace ferrule::tensorflow

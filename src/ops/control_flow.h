#pragma once

#include "ir/builder.h"

// Branches and loops. The functions that build their bodies may be called any number of times, inside a body or not,
// may use any outer value, and must keep no value that they make.
namespace ferrule {

/// Takes a boolean scalar. The first body gives the results if it is true, and the second if it is false.
struct If {
  static constexpr std::string_view name = "if";
  Types results;
  Shape symbols;  ///< The sizes on which the bodies differ.

  Types infer(Builder&, const Values&) const { return results; }
  static void eval(Eval& e);
  Shape defines() const { return symbols; }
};

/// Takes the most trips (an int64 scalar), whether to start (a boolean scalar), and the carried values. The body takes
/// the trip's number and the carried values; it gives whether to go on, the next carried values, and values to scan.
/// The results are the last carried values, then the scanned values of all trips, stacked along a new first axis.
struct Loop {
  static constexpr std::string_view name = "loop";
  size_t carried;
  Types results;
  Shape symbols;  ///< The sizes that are only known when the loop has run.

  Types infer(Builder&, const Values&) const { return results; }
  void eval(Eval& e) const;
  Shape defines() const { return symbols; }
};

/// The values of `yes` if the condition, a tensor of one element, is true, else those of `no`. A known condition leaves
/// only its branch. If one branch cannot be built, its error is raised by the runs that take it.
Values branch(Value condition, const std::function<Values()>& yes, const std::function<Values()>& no);

/// What one trip of a loop gives.
struct Trip {
  Values carried;        ///< Their sizes may change from trip to trip.
  Values scanned = {};   ///< Their sizes may not.
  Value condition = {};  ///< Whether to go on; no value stands for true.
};

/// Runs `body` while the condition holds, at most `trips` times; each is a tensor of one element, or no value. Returns
/// what `Loop` does. A body that needs the trip's number while it is built, or changes a rank, is unrolled.
Values loop(Builder& b, Value trips, Value condition, const Values& initial,
            const std::function<Trip(Value number, const Values& carried)>& body);

/// A loop with one trip for each index of the first axis of the inputs, which gets their slices without that axis.
Values loop_over(const Values& inputs, const Values& initial,
                 const std::function<Trip(const Values& slices, const Values& carried)>& body);

}  // namespace ferrule

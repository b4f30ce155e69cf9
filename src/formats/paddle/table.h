#pragma once

#include "formats/paddle/node_reader.h"

namespace ferrule::paddle {

/// The row for an operator of either form, or null.
const Row* find_row(std::string_view type, bool is_pir);

/// The names of all the operators that can be read in one form.
Names operator_names(bool is_pir);

/// Gives the operands and results of a PIR operation the names of the row's slots.
void name_slots(Operation& op, const Row& row);

/// The slot that a row's returned value goes to.
std::string_view first_output(const Row& row);

}  // namespace ferrule::paddle

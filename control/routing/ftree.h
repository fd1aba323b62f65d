// Fat-tree routing, balanced by destination.
#pragma once

#include <variant>

#include "control/routing/table_builder.h"

namespace fabemu {

/// The routes, or why the graph is not a fat tree.
std::variant<Routes, std::string> route_fat_tree(TableBuilder tables);

}  // namespace fabemu

// Fat-tree routing, balanced by destination.
#pragma once

#include <variant>

#include "control/routing/routing.h"
#include "control/routing/switch_graph.h"

namespace fabemu {

/// The routes, or why the graph is not a fat tree.
std::variant<Routes, std::string> route_fat_tree(const Graph& graph, const SwitchGraph& switches);

}  // namespace fabemu

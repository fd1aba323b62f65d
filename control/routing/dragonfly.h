// Minimal routes in a dragonfly, and the detours that adaptive routing may take.
#pragma once

#include <variant>

#include "control/routing/table_builder.h"

namespace fabemu {

/// The routes, or why the graph is no dragonfly. Its groups must be of consecutive switches.
std::variant<Routes, std::string> route_dragonfly(TableBuilder tables);

}  // namespace fabemu

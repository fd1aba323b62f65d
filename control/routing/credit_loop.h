// Whether a set of routes can deadlock.
#pragma once

#include "control/routing/routing.h"

namespace fabemu {

/// Output ports in a circle, each of which traffic between adapters can make wait for the next. Empty if there is no
/// such circle, which proves the routes free of deadlock.
std::vector<Endpoint> find_credit_loop(const Graph& graph, const Routes& routes);

/// The same for routers, which use every next hop of minhop or updn.
std::vector<Endpoint> find_multipath_loop(const Graph& graph, RoutingEngine engine);

}  // namespace fabemu

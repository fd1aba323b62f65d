// minhop, updn, and the choice of an engine.
#include "control/routing/routing.h"

#include "control/routing/ftree.h"
#include "control/routing/multipath.h"
#include "control/routing/table_builder.h"
#include "control/topology/input_error.h"

namespace fabemu {
namespace {

/// Of all the next hops of minhop or updn, each destination takes one.
Routes route_single_path(const Graph& graph, const SwitchGraph& switches, RoutingEngine engine) {
    const Multipath paths(switches, engine);
    TableBuilder tables(graph, switches, engine);
    for (SwitchId to = 0; to < switches.size(); ++to) tables.spread(to, paths.towards(to));
    return tables.finish();
}

}  // namespace

Routes route(const Graph& graph, RoutingEngine engine) {
    const SwitchGraph switches(graph);
    if (engine == RoutingEngine::minhop || engine == RoutingEngine::updn)
        return route_single_path(graph, switches, engine);

    auto result = route_fat_tree(graph, switches);
    if (auto* routes = std::get_if<Routes>(&result)) return std::move(*routes);
    if (engine == RoutingEngine::automatic) return route_single_path(graph, switches, RoutingEngine::updn);
    throw InputError("ftree routing does not fit this topology: {}. Set ib.routing to auto or updn",
                     std::get<std::string>(result));
}

}  // namespace fabemu

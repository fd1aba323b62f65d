// minhop, updn, and the choice of an engine.
#include "control/routing/routing.h"

#include "control/routing/ftree.h"
#include "control/routing/multipath.h"
#include "control/routing/table_builder.h"
#include "control/topology/input_error.h"

namespace fabemu {
namespace {

/// Of all the next hops of minhop or updn, each destination takes one.
Routes route_single_path(TableBuilder tables, RoutingEngine engine) {
    const SwitchGraph& switches = tables.switches();
    const Multipath paths(switches, engine);
    for (SwitchId to = 0; tables.has_precedent() && to < switches.size(); ++to) tables.keep(to, paths.towards(to));
    for (SwitchId to = 0; to < switches.size(); ++to) tables.spread(to, paths.towards(to));
    Routes routes = tables.finish(engine);
    routes.root = paths.root();
    return routes;
}

}  // namespace

Routes route(const Graph& graph, RoutingEngine engine, uint8_t lmc, const Precedent* precedent) {
    SwitchGraph switches(graph);
    if (precedent != nullptr) switches.set_root(precedent->root);
    const auto empty_tables = [&] { return TableBuilder(graph, switches, lmc, precedent); };
    if (engine == RoutingEngine::minhop || engine == RoutingEngine::updn)
        return route_single_path(empty_tables(), engine);

    auto result = route_fat_tree(empty_tables());
    if (auto* routes = std::get_if<Routes>(&result)) return std::move(*routes);
    if (engine == RoutingEngine::automatic) return route_single_path(empty_tables(), RoutingEngine::updn);
    throw InputError("ftree routing does not fit this topology: {}. Set ib.routing to auto or updn",
                     std::get<std::string>(result));
}

}  // namespace fabemu

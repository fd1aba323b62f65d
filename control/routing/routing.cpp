// minhop, updn, and the choice of an engine.
#include "control/routing/routing.h"

#include <algorithm>

#include "control/routing/ftree.h"
#include "control/routing/table_builder.h"
#include "control/topology/input_error.h"

namespace fabemu {
namespace {

Routes route_minhop(const Graph& graph, const SwitchGraph& switches) {
    TableBuilder tables(graph, switches, RoutingEngine::minhop);
    for (SwitchId to = 0; to < switches.size(); ++to) tables.spread(to, switches.shortest_paths(to));
    return tables.finish();
}

// With a single root every switch can go up to it, so everything is reached. With a leaf as that root, a Clos network
// also keeps all its shortest paths between leaves, where a spine as the root would get all the traffic.
std::vector<uint32_t> depths_below_central_leaf(const SwitchGraph& switches) {
    std::vector<uint32_t> best(switches.size());
    uint32_t least = SwitchGraph::kUnreachable;
    for (const SwitchId root : switches.leaves()) {
        auto depths = switches.distances({root});
        const uint32_t deepest = *std::max_element(depths.begin(), depths.end());
        if (deepest >= least) continue;
        least = deepest;
        best = std::move(depths);
    }
    return best;
}

Routes route_updn(const Graph& graph, const SwitchGraph& switches) {
    const UpDownOrder order(switches, depths_below_central_leaf(switches));
    TableBuilder tables(graph, switches, RoutingEngine::updn);
    for (SwitchId to = 0; to < switches.size(); ++to) tables.spread(to, order.paths(to));
    return tables.finish();
}

}  // namespace

Routes route(const Graph& graph, RoutingEngine engine) {
    const SwitchGraph switches(graph);
    if (engine == RoutingEngine::minhop) return route_minhop(graph, switches);
    if (engine == RoutingEngine::updn) return route_updn(graph, switches);

    auto result = route_fat_tree(graph, switches);
    if (auto* routes = std::get_if<Routes>(&result)) return std::move(*routes);
    if (engine == RoutingEngine::automatic) return route_updn(graph, switches);
    throw InputError("ftree routing does not fit this topology: {}. Set ib.routing to auto or updn",
                     std::get<std::string>(result));
}

}  // namespace fabemu

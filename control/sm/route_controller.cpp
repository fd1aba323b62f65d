// The hosts of one switch share their next hops everywhere else.
#include "control/sm/route_controller.h"

#include "control/routing/multipath.h"
#include "control/topology/tiers.h"

namespace fabemu {

void program_routes(const Graph& graph, RoutingEngine engine, const std::vector<RoceSwitch*>& switches) {
    const SwitchGraph live(graph, [&](SwitchId at, PortNumber port) { return switches[at]->port(port).is_up(); });
    const Multipath paths(live, engine);
    std::vector<EcmpTable> tables(switches.size());
    std::vector<PortNumber> ports;
    for (const SwitchId leaf : live.leaves()) {
        const NextHops next = paths.towards(leaf);
        for (SwitchId at = 0; at < live.size(); ++at) {
            ports.clear();
            for (const Hop& hop : next[at]) ports.push_back(hop.port);
            const EcmpTable::Group group = tables[at].group_of(ports);
            for (const auto& attached : live.adapters(leaf)) {
                tables[at].set(station_of(graph[attached.adapter]),
                               at == leaf ? tables[at].group_of({attached.port}) : group);
            }
        }
    }
    const Tiers tiers(graph);
    for (SwitchId at = 0; at < live.size(); ++at) {
        const NodeIndex node = graph.switches()[at];
        ports.clear();
        for (PortNumber port = 1; port <= graph[node].port_count(); ++port) {
            if (graph[node].peers[port] && tiers.of(graph[node].peers[port]->node) > tiers.of(node))
                ports.push_back(port);
        }
        switches[at]->set_uplinks(ports);
        switches[at]->set_routes(std::move(tables[at]));
    }
}

}  // namespace fabemu

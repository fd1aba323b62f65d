// The hosts of one switch share their next hops everywhere else.
#include "control/sm/route_controller.h"

#include "control/routing/multipath.h"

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
    for (size_t at = 0; at < switches.size(); ++at) switches[at]->set_routes(std::move(tables[at]));
}

}  // namespace fabemu

// The least delays between regions.
#include "control/run/regions.h"

#include <algorithm>

#include "control/topology/tiers.h"

namespace fabemu {

std::optional<Engine::Division> divide_by_switch(const Scenario& scenario) {
    const Graph& graph = scenario.graph;
    const auto counts_both = [](const FaultSpec& fault) { return fault.count && fault.ports.size() > 1; };
    if (graph.switches().size() < 2 || !scenario.captures.empty() || scenario.placement.has_border() ||
        std::any_of(scenario.faults.begin(), scenario.faults.end(), counts_both))
        return std::nullopt;

    const Tiers tiers(graph);
    Engine::Division division;
    for (const NodeIndex node : graph.switches()) division.shifts.push_back(tiers.of(node) % 2);
    for (NodeIndex node = 0; node < graph.size(); ++node) {
        const GraphNode& owner = graph[graph[node].is_switch ? node : graph.far_end({node, 1}).node];
        if (!owner.is_switch) return std::nullopt;
        division.region_of.push_back(owner.ordinal);
    }
    division.across = division.within = 100us;
    if (scenario.nvlink && !scenario.collectives.empty() && graph.hosts().size() != graph.adapters().size())
        division.within = scenario.nvlink->delay;
    for (const Link& link : graph.links()) {
        if (division.region_of[link.a.node] == division.region_of[link.b.node]) continue;
        Time& least = tiers.of(link.a.node) == tiers.of(link.b.node) ? division.within : division.across;
        least = std::min(least, link.spec.delay + scenario.switch_latency);
    }
    return division;
}

}  // namespace fabemu

// Fills forwarding tables, and spreads destinations over equally good ports.
#pragma once

#include "control/routing/routing.h"
#include "control/routing/switch_graph.h"

namespace fabemu {

class TableBuilder {
public:
    TableBuilder(const Graph& graph, const SwitchGraph& switches, RoutingEngine engine)
        : graph_(graph),
          switches_(switches),
          routes_{engine, {switches.size(), std::vector<PortNumber>(graph.size(), kNoPort)}},
          load_(switches.size()) {
        for (SwitchId at = 0; at < switches.size(); ++at) {
            load_[at].resize(graph[graph.switches()[at]].peers.size());
            set(at, graph.switches()[at], 0);
            for (const auto& attached : switches.adapters(at)) set(at, attached.adapter, attached.port);
        }
    }

    [[nodiscard]] bool is_set(SwitchId at, NodeIndex destination) const {
        return routes_.ports[at][destination] != kNoPort;
    }

    void set(SwitchId at, NodeIndex destination, PortNumber port) {
        routes_.ports[at][destination] = port;
        load_[at][port] += graph_[destination].is_switch ? 0 : 1;  // a switch receives next to nothing
    }

    /// The adapters that have been routed through a port so far.
    [[nodiscard]] uint32_t load(SwitchId at, PortNumber port) const { return load_[at][port]; }

    /// Takes the least loaded of the hops that `accepts`. Null if there is none.
    template <class Filter>
    const Hop* set_least_loaded(SwitchId at, NodeIndex destination, const std::vector<Hop>& hops, Filter accepts) {
        const Hop* best = nullptr;
        for (const Hop& hop : hops) {
            if (accepts(hop) && (best == nullptr || load(at, hop.port) < load(at, best->port))) best = &hop;
        }
        if (best != nullptr) set(at, destination, best->port);
        return best;
    }

    /// Routes a switch and its adapters at every switch that has no route to them yet.
    void spread(SwitchId destination, const NextHops& next) {
        const auto fill = [&](NodeIndex node) {
            for (SwitchId at = 0; at < switches_.size(); ++at) {
                if (!is_set(at, node)) set_least_loaded(at, node, next[at], [](const Hop& /*hop*/) { return true; });
            }
        };
        for (const auto& attached : switches_.adapters(destination)) fill(attached.adapter);
        fill(graph_.switches()[destination]);
    }

    Routes finish() { return std::move(routes_); }

private:
    const Graph& graph_;
    const SwitchGraph& switches_;
    Routes routes_;
    std::vector<std::vector<uint32_t>> load_;
};

}  // namespace fabemu

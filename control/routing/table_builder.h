// Fills forwarding tables, and spreads destinations over equally good ports.
#pragma once

#include "control/routing/routing.h"
#include "control/routing/switch_graph.h"

namespace fabemu {

class TableBuilder {
public:
    TableBuilder(const Graph& graph, const SwitchGraph& switches, const RoutingOptions& options,
                 const Precedent* precedent);

    [[nodiscard]] const Graph& graph() const { return graph_; }
    [[nodiscard]] const SwitchGraph& switches() const { return switches_; }
    [[nodiscard]] const RoutingOptions& options() const { return options_; }
    [[nodiscard]] bool has_precedent() const { return precedent_ != nullptr; }

    /// Of the first path.
    void set(SwitchId at, NodeIndex destination, PortNumber port) {
        entry(at, destination, 0) = port;
        load_[at][port] += graph_[destination].is_switch ? 0 : 1;  // a switch receives next to nothing
    }

    /// How many adapters have been routed through a port.
    [[nodiscard]] uint32_t load(SwitchId at, PortNumber port) const { return load_[at][port]; }

    // These route a switch and its adapters wherever there is no route to them yet.

    /// By the precedent, if that is among the next hops. Comes first for all, so that the loads are known.
    void keep(SwitchId destination, const NextHops& next);
    void spread(SwitchId destination, const NextHops& next);

    /// Lets adaptive routing choose among these, if there is any.
    void offer(SwitchId destination, const NextHops& next, const NextHops& detours = {});

    Routes finish(RoutingEngine engine);

private:
    PortNumber& entry(SwitchId at, NodeIndex destination, unsigned path) {
        return routes_.ports[at][destination << routes_.lmc | path];
    }
    [[nodiscard]] std::vector<NodeIndex> nodes_at(SwitchId destination) const;
    void add_paths(SwitchId at, NodeIndex destination, const std::vector<Hop>& hops);

    const Graph& graph_;
    const SwitchGraph& switches_;
    RoutingOptions options_;
    const Precedent* precedent_;
    Routes routes_;
    std::vector<std::vector<uint32_t>> load_;
};

}  // namespace fabemu

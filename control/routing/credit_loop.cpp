// The graph of channel dependencies, and a search for a cycle in it.
#include "control/routing/credit_loop.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "control/routing/multipath.h"

namespace fabemu {
namespace {

struct Channel {
    std::bitset<kMaxPorts + 1> waits_for;  // ports of the switch at its far end
    enum : uint8_t { kNew, kOnPath, kDone } mark = kNew;
};

class Dependencies {
public:
    explicit Dependencies(const Graph& graph) : graph_(graph), channels_(graph.size()) {
        for (const NodeIndex index : graph.switches()) channels_[index].resize(graph[index].peers.size());
    }

    void add(const Routes& routes, unsigned path) {
        const Graph& graph = graph_;
        const SwitchGraph switches(graph);
        std::vector<NodeIndex> walked_for(graph.size(), static_cast<NodeIndex>(graph.size()));
        for (const NodeIndex destination : graph.adapters()) {
            for (const SwitchId leaf : switches.leaves()) {
                for (NodeIndex at = graph.switches()[leaf];
                     std::exchange(walked_for[at], destination) != destination;) {
                    const PortNumber out = routes.port(graph[at], destination, path);
                    if (out == kNoPort || !graph[beyond({at, out})].is_switch) break;
                    const NodeIndex next = beyond({at, out});
                    const PortNumber onward = routes.port(graph[next], destination, path);
                    if (onward != kNoPort) channels_[at][out].waits_for.set(onward);
                    at = next;
                }
            }
        }
    }

    /// The ways from every leaf to one destination.
    void add(const SwitchGraph& switches, const NextHops& next) {
        std::vector<std::bitset<kMaxPorts + 1>> onward(switches.size());
        for (SwitchId at = 0; at < switches.size(); ++at) {
            for (const Hop& hop : next[at]) onward[at].set(hop.port);
        }
        std::vector<bool> seen(switches.size());
        for (std::vector<SwitchId> open = switches.leaves(); !open.empty();) {
            const SwitchId at = open.back();
            open.pop_back();
            if (seen[at]) continue;
            seen[at] = true;
            for (const Hop& hop : next[at]) {
                channels_[graph_.switches()[at]][hop.port].waits_for |= onward[hop.to];
                open.push_back(hop.to);
            }
        }
    }

    std::vector<Endpoint> find_cycle() {
        for (const NodeIndex index : graph_.switches()) {
            for (PortNumber port = 1; port <= graph_[index].port_count(); ++port) {
                if (auto cycle = cycle_from({index, port}); !cycle.empty()) return cycle;
            }
        }
        return {};
    }

private:
    /// Depth first, on a stack of its own, since a path can be as long as the fabric has cables.
    std::vector<Endpoint> cycle_from(Endpoint start) {
        std::vector<Endpoint> path{start};
        while (!path.empty() && channel(start).mark != Channel::kDone) {
            Channel& last = channel(path.back());
            last.mark = Channel::kOnPath;
            if (last.waits_for.none()) {
                last.mark = Channel::kDone;
                path.pop_back();
                continue;
            }
            const auto port = static_cast<PortNumber>(last.waits_for._Find_first());
            last.waits_for.reset(port);
            const Endpoint next{beyond(path.back()), port};
            if (channel(next).mark == Channel::kOnPath) return {std::find(path.begin(), path.end(), next), path.end()};
            if (channel(next).mark == Channel::kNew) path.push_back(next);
        }
        return {};
    }

    Channel& channel(Endpoint output) { return channels_[output.node][output.port]; }
    [[nodiscard]] NodeIndex beyond(Endpoint output) const { return graph_[output.node].peers[output.port]->node; }

    const Graph& graph_;
    std::vector<std::vector<Channel>> channels_;
};

}  // namespace

std::vector<Endpoint> find_credit_loop(const Graph& graph, const Routes& routes) {
    Dependencies dependencies(graph);
    for (unsigned path = 0; path < 1U << routes.lmc; ++path) dependencies.add(routes, path);
    return dependencies.find_cycle();
}

std::vector<Endpoint> find_multipath_loop(const Graph& graph, RoutingEngine engine) {
    const SwitchGraph switches(graph);
    const Multipath paths(switches, engine);
    Dependencies dependencies(graph);
    for (const SwitchId leaf : switches.leaves()) dependencies.add(switches, paths.towards(leaf));
    return dependencies.find_cycle();
}

}  // namespace fabemu

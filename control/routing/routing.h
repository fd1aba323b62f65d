// Routing engines: pure functions from a graph to a port for each switch and destination.
#pragma once

#include <array>

#include "control/topology/graph.h"

namespace fabemu {

enum class RoutingEngine : uint8_t { automatic, minhop, updn, ftree };

/// By RoutingEngine.
inline constexpr std::array<std::string_view, 4> kRoutingEngineNames{"auto", "minhop", "updn", "ftree"};

struct Routes {
    RoutingEngine engine{};  ///< never `automatic`: what that chose
    uint8_t lmc = 0;         ///< there are 2^lmc paths to each adapter

    /// By a switch's ordinal, then by the destination's node index and the path. 0 for the switch itself; kNoPort if
    /// cut off.
    std::vector<std::vector<PortNumber>> ports;
    std::optional<uint32_t> root;  ///< updn's, as a switch's ordinal

    [[nodiscard]] unsigned paths_to(const GraphNode& node) const { return node.is_switch ? 1 : 1U << lmc; }
    [[nodiscard]] PortNumber port(const GraphNode& at, NodeIndex destination, unsigned path = 0) const {
        return ports[at.ordinal][destination << lmc | path];
    }
};

/// Earlier routes. Each entry stays as it was if the engine could have chosen it.
struct Precedent {
    using Table = std::vector<PortNumber>;  ///< by LID

    std::vector<std::array<const Table*, 2>> tables;  ///< by a switch's ordinal, the preferred one first
    std::vector<Lid> lids;                            ///< by node index
    std::optional<uint32_t> root;
};

/// The result depends on the order of switches and adapters, and on port numbers, but not on names or node indices.
/// Throws InputError if the engine does not fit the graph.
Routes route(const Graph& graph, RoutingEngine engine, uint8_t lmc = 0, const Precedent* precedent = nullptr);

}  // namespace fabemu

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

    /// By a switch's ordinal, then by the destination's node index. 0 for the switch itself; kNoPort if cut off.
    std::vector<std::vector<PortNumber>> ports;

    [[nodiscard]] PortNumber port(const GraphNode& at, NodeIndex destination) const {
        return ports[at.ordinal][destination];
    }
};

/// The result depends on the order of switches and adapters, and on port numbers, but not on names or node indices.
/// Throws InputError if the engine does not fit the graph.
Routes route(const Graph& graph, RoutingEngine engine);

}  // namespace fabemu
